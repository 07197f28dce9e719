"""Reading a Page's webhooks: messages, presses, echoes and deliveries."""

import mimetypes
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from msgspec import Struct

from postgate.adapters.platforms.meta.channel import MARK
from postgate.adapters.platforms.shared.webhooks import readable
from postgate.domain.inbound import FileRef, Inbound, Message, Press, Receipt, Sender
from postgate.domain.text import storable

UNREADABLE = "I cannot read this kind of message. Please send text, a file or a voice clip."
_OUR_PAYLOAD = re.compile(r"([A-Za-z0-9]{1,25}) ([ -~]*:[ -~]*)")
_USUAL_TYPES = {
    "image": "image/jpeg",
    "sticker": "image/png",
    "audio": "audio/mp4",
    "video": "video/mp4",
    "file": "application/octet-stream",
}


class _Entry(Struct):
    id: str
    messaging: list[Any] = []
    standby: list[Any] = []  # conversations that another app, or a person in the inbox, holds


class _Party(Struct):
    id: str


class _Link(Struct):
    url: str = ""


class _Attachment(Struct):
    type: str
    payload: _Link | None = None


class _Choice(Struct):
    payload: str = ""
    title: str = ""
    mid: str = ""


class _Message(Struct):
    mid: str
    text: str = ""
    is_echo: bool = False
    metadata: str = ""
    quick_reply: _Choice | None = None
    attachments: list[Any] = []


class _Delivery(Struct):
    mids: list[str] = []


class _Event(Struct):
    sender: _Party
    recipient: _Party
    timestamp: int = 0
    message: _Message | None = None
    postback: _Choice | None = None
    delivery: _Delivery | None = None


def label(key: str, message_id: str = "") -> str:
    """What comes back in the echo. `message_id` is given if the message is not known by its mid."""
    return f"{MARK}:{key}:{message_id}"


def read(entries: list[Any], page_id: str) -> Iterator[Inbound]:
    for entry in readable(entries, _Entry):
        if entry.id != page_id:
            continue
        for event in readable(entry.messaging, _Event):
            yield from _receipts(event)
            if event.sender.id != page_id and (item := _heard(event)):
                yield item
        for event in readable(entry.standby, _Event):
            yield from _receipts(event)


def _receipts(event: _Event) -> Iterator[Receipt]:
    for mid in event.delivery.mids if event.delivery else ():
        yield Receipt(chat=event.sender.id, message_id=mid, status="delivered")
    if (echo := event.message) and echo.is_echo:
        match echo.metadata.split(":"):
            case [mark, key, named] if mark == MARK:
                chat = event.recipient.id
                yield Receipt(chat=chat, message_id=named or echo.mid, status="sent", key=key)


def _heard(event: _Event) -> Message | Press | None:
    sender, files = Sender(event.sender.id), list[FileRef]()
    choice: _Choice | None
    if choice := event.postback:
        id, text = choice.mid or f"postback.{event.timestamp}", choice.title
    elif (message := event.message) and not message.is_echo:
        id, text, choice = message.mid, message.text, message.quick_reply
        files += _files(message)
    else:
        return None
    if ours := choice and _OUR_PAYLOAD.fullmatch(choice.payload):
        return Press(chat=sender.id, id=id, sender=sender, message_id=ours[1], data=ours[2])
    return Message(
        chat=sender.id,
        id=id,
        sender=sender,
        text=storable(text),
        files=tuple(files),
        unreadable="" if text or files else UNREADABLE,
    )


def _files(message: _Message) -> Iterator[FileRef]:
    seen = {""}  # a sticker comes twice, once as an image
    for each in readable(message.attachments, _Attachment):
        url = each.payload.url if each.payload else ""
        if each.type in _USUAL_TYPES and url not in seen:
            seen.add(url)
            name = storable(unquote(url.partition("?")[0].rpartition("/")[2])) or each.type
            media_type = _media_type(each.type, name)
            yield FileRef(storable(url), name, media_type, voice=each.type == "audio")


def _media_type(kind: str, name: str) -> str:
    """Messenger does not say, and a voice clip's name ends in .mp4."""
    guess = mimetypes.types_map.get(f".{name.rpartition('.')[2].lower()}", "")
    fits = guess and (kind == "file" or guess.startswith(kind))
    return guess if fits else _USUAL_TYPES[kind]
