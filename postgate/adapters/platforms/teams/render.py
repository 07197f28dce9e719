"""Content as an activity."""

import base64
from typing import Any

from postgate.adapters.html import to_html
from postgate.adapters.platforms.shared.markup import ZERO_WIDTH_SPACE
from postgate.adapters.platforms.shared.plain import PLAIN
from postgate.domain.content import Content, TextLimit, utf16_length

PRESS_FIELD = "postgate"
PICTURE_TYPES = ("image/png", "image/jpeg", "image/gif")
MAX_PICTURE_BYTES = 1_000_000


def _html(content: Content) -> str:
    return to_html(content).replace("<del>", "<strike>").replace("</del>", "</strike>")


# Teams takes about 100 KB of UTF-16, and counts its own envelope and later reactions in that.
LIMIT = TextLimit(20_000, lambda content: utf16_length(_html(content)))


def message(content: Content) -> dict[str, Any]:
    if not content.buttons:
        return {"type": "message", "textFormat": "xml", "text": _html(content)}
    # Text beside a card becomes two messages, which cannot be edited. So the card holds it.
    card = {"contentType": "application/vnd.microsoft.card.adaptive", "content": _card(content)}
    return {"type": "message", "attachments": [card]}


def picture(name: str, media_type: str, data: bytes) -> dict[str, Any]:
    address = f"data:{media_type};base64,{base64.b64encode(data).decode()}"
    attachment = {"contentType": media_type, "contentUrl": address, "name": name}
    return {"type": "message", "attachments": [attachment]}


def _card(content: Content) -> dict[str, Any]:
    # A TextRun reads no Markdown, but it does expand {{DATE(...)}}.
    text = PLAIN.render(content).replace("{{", f"{{{ZERO_WIDTH_SPACE}{{")
    return {
        "type": "AdaptiveCard",
        "version": "1.4",
        "body": [{"type": "RichTextBlock", "inlines": [{"type": "TextRun", "text": text}]}],
        "actions": [
            {"type": "Action.Submit", "title": button.label, "data": {PRESS_FIELD: button.data}}
            for button in content.buttons
        ],
    }
