"""Reading webhook events."""

import mimetypes
from collections.abc import Iterator
from typing import Any, Literal

from msgspec import Struct, field

from postgate.adapters.platforms.shared.commands import as_command
from postgate.adapters.platforms.shared.webhooks import readable
from postgate.domain.inbound import FileRef, Message, Press, Sender
from postgate.domain.text import storable

UNREADABLE = "I cannot read this kind of message. Please send text, a file or a voice message."
_MEDIA = {
    "image": ("image.jpg", "image/jpeg"),
    "video": ("video.mp4", "video/mp4"),
    "audio": ("voice.m4a", "audio/mp4"),
}


class Batch(Struct):
    events: list[Any]


class _Source(Struct, rename="camel"):
    user_id: str  # an event without it has no sender who could be allowed
    group_id: str = ""
    room_id: str = ""


class _Mentionee(Struct, rename="camel"):
    index: int
    length: int
    is_self: bool = False


class _Mention(Struct):
    mentionees: list[_Mentionee] = []


class _Provider(Struct):
    type: str = "line"


class _ImageSet(Struct):
    index: int = 0
    total: int = 0


class _Message(Struct, rename="camel"):
    id: str
    type: str
    text: str = ""
    quote_token: str = ""
    mention: _Mention = field(default_factory=_Mention)
    content_provider: _Provider = field(default_factory=_Provider)
    image_set: _ImageSet | None = None
    file_name: str = "file"
    file_size: int | None = None
    keywords: list[str] = []
    title: str = ""
    address: str = ""
    latitude: float = 0
    longitude: float = 0


class _Postback(Struct):
    data: str


class _Event(Struct, rename="camel"):
    type: Literal["message", "postback"]
    webhook_event_id: str
    source: _Source
    mode: Literal["active"] = "active"  # on standby, another program is answering
    message: _Message | None = None
    postback: _Postback | None = None


def quote_token(message_id: str) -> str:
    return message_id.partition(" ")[2]


def read(batch: Batch) -> Iterator[Message | Press]:
    for event in readable(batch.events, _Event):
        source, id = event.source, event.webhook_event_id
        chat, sender = source.group_id or source.room_id or source.user_id, Sender(source.user_id)
        if event.message:
            yield _message(event.message, id, chat, sender)
        elif event.postback:
            key, _, data = storable(event.postback.data).partition(" ")
            if data:
                yield Press(chat=chat, id=id, sender=sender, message_id=key, data=data)


def _message(message: _Message, id: str, chat: str, sender: Sender) -> Message:
    direct = chat == sender.id
    mentions = [each for each in message.mention.mentionees if each.is_self]
    text, files = storable(_words(message)), _files(message)
    if leading := next((each for each in mentions if each.index == 0), None):
        rest = text.encode("utf-16-le")[2 * leading.length :]
        text = rest.decode("utf-16-le", "ignore").lstrip()
    return Message(
        chat=chat,
        # Quoting takes a token and not an id. It never expires, and a redelivery has the same one.
        id=id if direct else f"{id} {message.quote_token}".strip(),
        sender=sender,
        text=text,
        direct=direct,
        addressed=direct or bool(mentions) or as_command(text) == text,
        files=files,
        album=message.image_set is not None,
        unreadable="" if text or files or mentions else UNREADABLE,
    )


def _words(message: _Message) -> str:
    if message.type == "location":
        place = f"Location: {message.latitude}, {message.longitude}"
        return "\n".join(filter(None, (place, message.title, message.address)))
    if message.type == "sticker" and (meaning := message.text or ", ".join(message.keywords[:5])):
        return f"Sticker: {meaning}"
    return message.text


def _files(message: _Message) -> tuple[FileRef, ...]:
    if message.type == "file":
        name = storable(message.file_name)
        media_type = mimetypes.guess_type(f"/{name}")[0] or "application/octet-stream"
        return (FileRef(message.id, name, media_type, message.file_size),)
    if message.type in _MEDIA and message.content_provider.type == "line":
        return (FileRef(message.id, *_MEDIA[message.type], voice=message.type == "audio"),)
    return ()
