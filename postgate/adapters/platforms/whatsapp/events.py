"""Reading the `messages` webhook, which carries both what people send and our receipts."""

import mimetypes
from collections.abc import Iterator
from typing import Any, Literal

from msgspec import Struct, field

from postgate.adapters.platforms.meta.channel import MARK
from postgate.adapters.platforms.meta.graph import Error
from postgate.adapters.platforms.shared.calls import redact
from postgate.adapters.platforms.shared.webhooks import readable
from postgate.domain.inbound import FileRef, Inbound, Message, Press, Receipt, Sender
from postgate.domain.text import storable

UNREADABLE = "I cannot read this kind of message. Please send text, a file or a voice note."
_NOT_SPEECH = {"reaction", "system", "edit", "revoke", "request_welcome"}


class _Entry(Struct):
    changes: list[Any]


class _Metadata(Struct):
    phone_number_id: str


class _Value(Struct):
    metadata: _Metadata
    contacts: list[Any] = []
    messages: list[Any] = []
    statuses: list[Any] = []


class _Change(Struct):
    field: Literal["messages"]
    value: _Value


class _Profile(Struct):
    name: str = ""


class _Contact(Struct):
    profile: _Profile
    wa_id: str = ""
    user_id: str = ""


class _Text(Struct):
    body: str


class _Media(Struct):
    id: str
    mime_type: str = "application/octet-stream"
    filename: str = ""
    caption: str = ""
    voice: bool = False


class _Reference(Struct):
    id: str = ""


class _Interactive(Struct):
    button_reply: _Reference | None = None
    list_reply: _Reference | None = None


class _TemplateButton(Struct):
    text: str


class _Location(Struct):
    latitude: float
    longitude: float
    name: str = ""
    address: str = ""


class _Message(Struct):
    id: str
    type: str
    phone: str = field(name="from", default="")  # absent for a person who hides it
    from_user_id: str = ""
    group_id: str = ""
    context: _Reference = field(default_factory=_Reference)
    text: _Text | None = None
    interactive: _Interactive | None = None
    button: _TemplateButton | None = None
    location: _Location | None = None
    image: _Media | None = None
    audio: _Media | None = None
    video: _Media | None = None
    document: _Media | None = None
    sticker: _Media | None = None


class _Status(Struct):
    id: str
    status: Literal["sent", "delivered", "read", "failed"]
    biz_opaque_callback_data: str
    errors: list[Any] = []


def label(key: str, chat: str) -> str:
    """It holds the chat because a status may spell the number differently, or leave it out."""
    return f"{MARK}:{key}:{chat}"


def read(entries: list[Any], phone_number_id: str) -> Iterator[Inbound]:
    for entry in readable(entries, _Entry):
        for change in readable(entry.changes, _Change):
            if change.value.metadata.phone_number_id == phone_number_id:
                yield from _heard(change.value)
                yield from _receipts(change.value)


def _heard(value: _Value) -> Iterator[Message | Press]:
    contacts = readable(value.contacts, _Contact)
    names = {each.wa_id or each.user_id: each.profile.name for each in contacts}
    for message in readable(value.messages, _Message):
        person = message.phone or message.from_user_id
        if person and not message.group_id and message.type not in _NOT_SPEECH:
            yield _item(message, Sender(person, storable(names.get(person, ""))))


def _item(message: _Message, sender: Sender) -> Message | Press:
    control = message.interactive
    if choice := control and (control.button_reply or control.list_reply):
        on = message.context.id
        return Press(chat=sender.id, id=message.id, sender=sender, message_id=on, data=choice.id)
    media = message.image or message.audio or message.video or message.document or message.sticker
    text = media.caption if media else _words(message)
    return Message(
        chat=sender.id,
        id=message.id,
        sender=sender,
        text=storable(text),
        files=(_file(media, message.type),) if media else (),
        unreadable="" if text or media else UNREADABLE,
        context=message.id,  # a typing hint names the message that is being answered
    )


def _words(message: _Message) -> str:
    if place := message.location:
        lines = (f"Location: {place.latitude}, {place.longitude}", place.name, place.address)
        return "\n".join(filter(None, lines))
    if message.button:
        return message.button.text
    return message.text.body if message.text else ""


def _file(media: _Media, kind: str) -> FileRef:
    media_type = media.mime_type.partition(";")[0]
    name = media.filename or kind + (mimetypes.guess_extension(media_type) or "")
    return FileRef(media.id, storable(name), storable(media_type), voice=media.voice)


def _receipts(value: _Value) -> Iterator[Receipt]:
    for status in readable(value.statuses, _Status):
        match status.biz_opaque_callback_data.split(":", 2):
            case [mark, key, chat] if mark == MARK:
                detail = redact("; ".join(map(str, readable(status.errors, Error))))
                yield Receipt(
                    chat=chat, message_id=status.id, status=status.status, key=key, detail=detail
                )
