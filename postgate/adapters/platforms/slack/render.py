"""Content as Block Kit.

Rich text is a tree whose leaves are literal, so nothing in an agent's text can become markup or a
mention. mrkdwn could not promise that: it has no way to escape `*`, `_` or a backtick.
"""

import re
from collections.abc import Iterator
from html import escape
from itertools import groupby
from operator import itemgetter
from typing import Any

import msgspec

from postgate.domain.content import Button, Content, Span, TextLimit, edges, utf16_length

Json = dict[str, Any]

EVENT_TYPE = "postgate_message"  # with a dot in it, Slack would drop the metadata
# Slack refuses blocks at about 13,200 characters of JSON, and does not say how it counts them.
MAX_BLOCKS_JSON = 12_000
MAX_TEXT_BYTES = 4000
MAX_LABEL_CHARS = 75
MAX_URL_CHARS = 3000
BUTTONS_PER_BLOCK = 25

_STYLES = ("bold", "italic", "strike", "code")
_LINK = re.compile(r"(https?://|mailto:)\S+", re.IGNORECASE)
_BLOCK = itemgetter(0)
_LONGEST_KEY = "k" * 25


def message(content: Content, key: str) -> Json:
    """The arguments that a post and an update share."""
    # Notifications and screen readers use `text`, and Slack finds mentions in it too.
    text = escape(content.text, quote=False).encode()[:MAX_TEXT_BYTES].decode(errors="ignore")
    return {"text": text, "blocks": blocks(content, key), "parse": "none"}


def metadata(key: str) -> Json:
    return {"event_type": EVENT_TYPE, "event_payload": {"key": key}}


def blocks(content: Content, key: str) -> list[Json]:
    body = {"type": "rich_text", "block_id": key, "elements": list(_containers(content))}
    buttons = [_button(button, index) for index, button in enumerate(content.buttons)]
    rows = (buttons[i : i + BUTTONS_PER_BLOCK] for i in range(0, len(buttons), BUTTONS_PER_BLOCK))
    return [body, *({"type": "actions", "elements": row} for row in rows)]


def _measure(content: Content) -> int:
    """As JSON in ASCII, where any other UTF-16 unit is an escape of six characters."""
    encoded = msgspec.json.encode(blocks(content, _LONGEST_KEY)).decode()
    unescaped = len(encoded.encode("ascii", "ignore")) - encoded.count("\x7f")
    return unescaped + 6 * (utf16_length(encoded) - unescaped)


LIMIT = TextLimit(MAX_BLOCKS_JSON, _measure)


def _button(button: Button, index: int) -> Json:
    label = {"type": "plain_text", "text": button.label[:MAX_LABEL_CHARS], "emoji": False}
    return {"type": "button", "action_id": f"choice{index}", "text": label, "value": button.data}


def _containers(content: Content) -> Iterator[Json]:
    groups = [
        (block, [leaf for _, leaf in runs]) for block, runs in groupby(_runs(content), _BLOCK)
    ]
    for index, (block, leaves) in enumerate(groups):
        kind = "section" if block is None else "quote" if block.style == "quote" else "preformatted"
        # A container begins on a line of its own.
        if kind != "preformatted" and index > 0:
            leaves[0]["text"] = leaves[0]["text"].removeprefix("\n")
        if kind != "preformatted" and index < len(groups) - 1:
            leaves[-1]["text"] = leaves[-1]["text"].removesuffix("\n")
        if leaves := [leaf for leaf in leaves if leaf["text"]]:
            yield {"type": f"rich_text_{kind}", "elements": leaves}


def _runs(content: Content) -> Iterator[tuple[Span | None, Json]]:
    """Each stretch of evenly formatted text as a leaf, with the block that it lies in."""
    text, start = content.text, 0
    block: Span | None = None
    look: Json = {"type": "text"}
    outer: list[tuple[Span | None, Json]] = []
    for offset, span, opens in edges(content.spans):
        if start < offset:
            yield block, {**look, "text": text[start:offset]}
            start = offset
        if not opens:
            block, look = outer.pop()
            continue
        outer.append((block, look))
        if span.style in _STYLES:
            look = {**look, "style": {**look.get("style", {}), span.style: True}}
        elif span.style != "link":  # containers do not nest, so the innermost wins
            block = span
        elif len(span.value) <= MAX_URL_CHARS and _LINK.fullmatch(span.value):
            look = {**look, "type": "link", "url": span.value}
    if start < len(text):
        yield block, {**look, "text": text[start:]}
