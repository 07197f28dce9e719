"""Content as Block Kit.

Rich text is a tree whose leaves are literal, so nothing in an agent's text can become markup or a
mention. mrkdwn could not promise that: it has no way to escape `*`, `_` or a backtick.
"""

import json
import re
from collections.abc import Iterator
from html import escape
from itertools import groupby
from typing import Any

from postgate.domain.content import Button, Content, Span, TextLimit

Json = dict[str, Any]

EVENT_TYPE = "postgate_message"  # with a dot in it, Slack would drop the metadata
# Slack refuses blocks at about 13,200 characters of JSON, and does not say how it counts them.
MAX_BLOCKS_JSON = 12_000
MAX_TEXT_BYTES = 4000
MAX_LABEL_CHARS = 75
BUTTONS_PER_BLOCK = 25

_STYLES = ("bold", "italic", "strike", "code")
_LINK = re.compile(r"(?=.{,3000}$)(https?://|mailto:)\S+", re.IGNORECASE)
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
    return len(json.dumps(blocks(content, _LONGEST_KEY), separators=(",", ":")))


LIMIT = TextLimit(MAX_BLOCKS_JSON, _measure)


def _button(button: Button, index: int) -> Json:
    label = {"type": "plain_text", "text": button.label[:MAX_LABEL_CHARS], "emoji": False}
    return {"type": "button", "action_id": f"choice{index}", "text": label, "value": button.data}


def _containers(content: Content) -> Iterator[Json]:
    groups = [
        (block, list(runs)) for block, runs in groupby(_runs(content), lambda run: _block(run[1]))
    ]
    for index, (block, runs) in enumerate(groups):
        leaves = [_leaf(text, spans) for text, spans in runs]
        kind = "section" if block is None else "quote" if block.style == "quote" else "preformatted"
        # A container begins on a line of its own.
        if kind != "preformatted" and index > 0:
            leaves[0]["text"] = leaves[0]["text"].removeprefix("\n")
        if kind != "preformatted" and index < len(groups) - 1:
            leaves[-1]["text"] = leaves[-1]["text"].removesuffix("\n")
        if leaves := [leaf for leaf in leaves if leaf["text"]]:
            yield {"type": f"rich_text_{kind}", "elements": leaves}


def _runs(content: Content) -> Iterator[tuple[str, list[Span]]]:
    """Each stretch of evenly formatted text, with the spans around it, outermost first."""
    pending = list(reversed(content.spans))
    edges = {edge for span in pending for edge in (span.start, span.end)}
    inside: list[Span] = []
    start = 0
    for end in sorted((edges | {len(content.text)}) - {0}):
        while pending and pending[-1].start <= start:
            inside.append(pending.pop())
        inside = [span for span in inside if span.end > start]
        yield content.text[start:end], list(inside)
        start = end


def _block(spans: list[Span]) -> Span | None:
    """Containers do not nest, so the innermost wins."""
    return next((span for span in reversed(spans) if span.style in ("pre", "quote")), None)


def _leaf(text: str, spans: list[Span]) -> Json:
    leaf: Json = {"type": "text", "text": text}
    for span in spans:
        if span.style in _STYLES:
            leaf.setdefault("style", {})[span.style] = True
        elif span.style == "link" and _LINK.fullmatch(span.value):
            leaf |= {"type": "link", "url": span.value}
    return leaf
