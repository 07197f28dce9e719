"""Content as a card.

A text message takes 20 edits in all, and a streaming card closes after 10 minutes. An ordinary
card can be replaced any number of times for 14 days, by any process that knows its message id.
"""

from typing import Any

import msgspec

from postgate.adapters.platforms.shared.commonmark import CommonMark, commonmark
from postgate.domain.content import Button, Content, TextLimit
from postgate.domain.ids import digest

# A request may have 30 KB. The rest is for its other fields, and for Feishu's expansion of styles.
MAX_CARD_BYTES = 28_000
MAX_SPANS = 200
SUMMARY_CHARS = 60
MAX_LABEL_CHARS = 100
# The press of a button names its card's chat, but not its thread.
_LONGEST_THREAD = "om_" + "0" * 61

_MARKDOWN = commonmark()
_WIDEST = commonmark(widest=True)


def marker(key: str) -> str:
    """An element id (a letter first, 20 characters at most) by which a card is found again."""
    return f"pg{digest(key, length=18)}"


def card(content: Content, key: str, thread: str, markdown: CommonMark = _MARKDOWN) -> str:
    text = {"tag": "markdown", "element_id": marker(key), "content": markdown.render(content)}
    summary = content.text[:SUMMARY_CHARS].replace("<", "＜")  # shown in notifications
    document = {
        "schema": "2.0",
        "config": {"update_multi": True, "width_mode": "fill", "summary": {"content": summary}},
        "body": {"elements": [text, *(_button(each, thread) for each in content.buttons)]},
    }
    return msgspec.json.encode(document).decode()


def _button(button: Button, thread: str) -> dict[str, Any]:
    return {
        "tag": "button",
        "text": {"tag": "plain_text", "content": button.label[:MAX_LABEL_CHARS]},
        "behaviors": [{"type": "callback", "value": {"data": button.data, "thread": thread}}],
    }


def _request_bytes(content: Content) -> int:
    """The card travels as JSON inside a JSON string, so a quotation mark costs four bytes."""
    return len(msgspec.json.encode(card(content, "", _LONGEST_THREAD, _WIDEST)))


LIMIT = TextLimit(MAX_CARD_BYTES, _request_bytes, MAX_SPANS)
