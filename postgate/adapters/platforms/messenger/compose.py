"""Content as the Send API's messages."""

from dataclasses import replace
from typing import Any

from postgate.adapters.platforms.meta.markup import escape
from postgate.adapters.platforms.shared.plain import PLAIN, utf16_measure, with_short_labels
from postgate.domain.content import Content, File, TextLimit

MAX_TEXT = 2000
MAX_TEMPLATE_TEXT = 640
MAX_LABEL = 20
MAX_TEMPLATE_BUTTONS = 3

# Only some clients read markup, so none is written and what looks like it is disarmed.
_DIALECT = replace(PLAIN, escape=escape)
_length = utf16_measure(_DIALECT)


def _is_template(content: Content) -> bool:
    """A template's buttons stay in the chat. Quick replies go when the next message comes."""
    return 0 < len(content.buttons) <= MAX_TEMPLATE_BUTTONS


def _measure(content: Content) -> int:
    lost_room = MAX_TEXT - MAX_TEMPLATE_TEXT if _is_template(content) else 0
    return _length(with_short_labels(content, MAX_LABEL)) + lost_room


TEXT_LIMIT = TextLimit(MAX_TEXT, _measure)


def text_message(content: Content, key: str) -> dict[str, Any]:
    content = with_short_labels(content, MAX_LABEL)
    text = _DIALECT.render(content)
    choices = [{"title": each.label, "payload": f"{key} {each.data}"} for each in content.buttons]
    if not choices:
        return {"text": text}
    if _is_template(content):
        buttons = [{"type": "postback", **choice} for choice in choices]
        return attachment("template", template_type="button", text=text, buttons=buttons)
    return {"text": text, "quick_replies": [{"content_type": "text", **each} for each in choices]}


def attachment(kind: str, **payload: Any) -> dict[str, Any]:
    return {"attachment": {"type": kind, "payload": payload}}


def kind_of(file: File) -> str:
    if file.media_type in ("image/jpeg", "image/png", "image/gif"):
        return "image"
    return {"audio/mpeg": "audio", "video/mp4": "video"}.get(file.media_type, "file")
