"""Rows of the Mac's message database, as messages, presses and receipts."""

import re

from msgspec import Struct, field

from postgate.adapters.platforms.shared.addressing import spoken
from postgate.domain.inbound import FileRef, Inbound, Message, Press, Receipt, Sender

_TAPBACKS = {"like": "👍", "dislike": "👎"}
_LINK_PREVIEW = ".pluginPayloadAttachment"


class _Handle(Struct):
    address: str
    service: str | None = None


class _Chat(Struct):
    guid: str


class _Attachment(Struct, rename="camel"):
    guid: str
    transfer_name: str | None = None
    mime_type: str | None = None
    total_bytes: int | None = None


class Row(Struct, rename="camel", kw_only=True):
    number: int = field(name="originalROWID")
    guid: str
    is_from_me: bool
    date_created: int | None = None  # Unix time in milliseconds
    text: str | None = None
    handle: _Handle | None = None
    chats: list[_Chat] = []
    attachments: list[_Attachment] = []
    error: int | None = None
    date_delivered: int | None = None
    item_type: int | None = None  # not 0 for a change to a group
    is_audio_message: bool | None = None
    is_auto_reply: bool | None = None
    associated_message_guid: str | None = None
    associated_message_type: str | int | None = None


def read(row: Row, mention: re.Pattern[str]) -> Inbound | None:
    if not row.chats or row.item_type or row.is_auto_reply:
        return None
    chat = row.chats[0].guid
    if row.is_from_me:
        return _receipt(row, chat)
    # A phone can forward SMS to the Mac, and the sender of an SMS is easily faked.
    if not row.handle or row.handle.service != "iMessage":
        return None
    sender = Sender(row.handle.address)
    if target := row.associated_message_guid:
        if not (emoji := _TAPBACKS.get(str(row.associated_message_type))):
            return None
        target = re.sub(r"^(p:\d+/|bp:)", "", target)
        return Press(chat=chat, id=row.guid, sender=sender, message_id=target, data=emoji)
    text, called = spoken(row.text or "", mention)
    files = tuple(
        _file(each, voice=bool(row.is_audio_message))
        for each in row.attachments
        if not (each.transfer_name or "").endswith(_LINK_PREVIEW)
    )
    if not (text or files):
        return None
    direct = ";+;" not in chat
    return Message(
        chat=chat,
        id=row.guid,
        sender=sender,
        text=text,
        direct=direct,
        addressed=direct or called,
        files=files,
    )


def _receipt(row: Row, chat: str) -> Receipt | None:
    if row.error:
        detail = f"Messages error {row.error}"
        return Receipt(chat=chat, message_id=row.guid, status="failed", detail=detail)
    return (
        Receipt(chat=chat, message_id=row.guid, status="delivered") if row.date_delivered else None
    )


def _file(attachment: _Attachment, *, voice: bool) -> FileRef:
    media_type = attachment.mime_type or ("audio/x-caf" if voice else "application/octet-stream")
    # The size is left out, since the server converts HEIC and CAF as it hands them over.
    return FileRef(attachment.guid, attachment.transfer_name or "file", media_type, voice=voice)
