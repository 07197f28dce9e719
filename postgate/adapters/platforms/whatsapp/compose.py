"""Content as the Cloud API's messages."""

from typing import Any

from postgate.adapters.bodies import media_type_of
from postgate.adapters.platforms.meta.markup import escape
from postgate.adapters.platforms.shared.markup import Dialect
from postgate.adapters.platforms.shared.plain import utf16_measure, with_short_labels
from postgate.domain.content import Content, File, TextLimit

MAX_TEXT = 4096
MAX_TEXT_WITH_BUTTONS = 1024
MAX_LABEL = 20
MAX_REPLY_BUTTONS = 3

_DIALECT = Dialect(
    escape=escape,
    delimiters={"bold": "*", "italic": "_", "strike": "~", "code": "`"},
    block=lambda code, _: f"```{code}```",
)
_length = utf16_measure(_DIALECT)
_SHOWN_AS = {
    **dict.fromkeys(("image/jpeg", "image/png"), "image"),
    **dict.fromkeys(("video/mp4", "video/3gpp"), "video"),
    **dict.fromkeys(("audio/aac", "audio/amr", "audio/mpeg", "audio/mp4", "audio/ogg"), "audio"),
}


def _measure(content: Content) -> int:
    lost_room = MAX_TEXT - MAX_TEXT_WITH_BUTTONS if content.buttons else 0
    return _length(with_short_labels(content, MAX_LABEL)) + lost_room


TEXT_LIMIT = TextLimit(MAX_TEXT, _measure)


def text_message(content: Content) -> dict[str, Any]:
    content = with_short_labels(content, MAX_LABEL)
    text = _DIALECT.render(content)
    choices = [{"id": button.data, "title": button.label} for button in content.buttons]
    if not choices:
        return {"type": "text", "text": {"body": text, "preview_url": False}}
    control: dict[str, Any]
    if len(choices) <= MAX_REPLY_BUTTONS:
        buttons = [{"type": "reply", "reply": choice} for choice in choices]
        control = {"type": "button", "action": {"buttons": buttons}}
    else:
        control = {"type": "list", "action": {"button": "Choose", "sections": [{"rows": choices}]}}
    return {"type": "interactive", "interactive": {**control, "body": {"text": text}}}


def upload_type(file: File) -> str:
    """Of all text formats, WhatsApp takes only the plain one."""
    media_type = media_type_of(file)
    is_text = media_type.startswith("text/") or media_type == "application/json"
    return "text/plain" if is_text else media_type


def file_message(file: File, media_id: str) -> dict[str, Any]:
    if kind := _SHOWN_AS.get(file.media_type):
        return {"type": kind, kind: {"id": media_id}}
    return {"type": "document", "document": {"id": media_id, "filename": file.name}}
