"""Content as LINE's message objects."""

from typing import Any

from postgate.adapters.platforms.shared.plain import PLAIN, utf16_measure, with_short_labels
from postgate.domain.content import Content, TextLimit

MAX_TEXT = 5000
MAX_ALT_TEXT = 1500
MAX_LABEL = 40

_length = utf16_measure(PLAIN)


def _measure(content: Content) -> int:
    """Text above buttons is also the notification's, which keeps the bubble below its 30 KB."""
    lost_room = MAX_TEXT - MAX_ALT_TEXT if content.buttons else 0
    return _length(with_short_labels(content, MAX_LABEL)) + lost_room


TEXT_LIMIT = TextLimit(MAX_TEXT, _measure)


def message(content: Content, key: str, quote_token: str) -> dict[str, Any]:
    content = with_short_labels(content, MAX_LABEL)
    text = PLAIN.render(content)
    if not content.buttons:
        return {"type": "text", "text": text} | ({"quoteToken": quote_token} if quote_token else {})
    # Quick replies would show on phones only, and go as soon as anybody writes.
    actions = (
        {"type": "postback", "label": label, "displayText": label, "data": f"{key} {data}"}
        for label, data in ((button.label, button.data) for button in content.buttons)
    )
    bubble = {
        "type": "bubble",
        "body": _box([{"type": "text", "text": text, "wrap": True}]),
        "footer": _box([{"type": "button", "height": "sm", "action": each} for each in actions]),
    }
    return {"type": "flex", "altText": text, "contents": bubble}


def _box(contents: list[dict[str, Any]]) -> dict[str, Any]:
    return {"type": "box", "layout": "vertical", "contents": contents}
