"""signal-cli's envelopes as messages, presses and receipts."""

import logging
import mimetypes
import re

from msgspec import Struct

from postgate.adapters.platforms.shared import calls
from postgate.adapters.platforms.shared.commands import as_command
from postgate.domain.inbound import FileRef, Inbound, Message, Press, Quote, Receipt, Sender

log = logging.getLogger(__name__)

GROUP = "group:"
MENTION = "\N{OBJECT REPLACEMENT CHARACTER}"
_EMOJI_VARIANTS = re.compile("[\U0001f3fb-\U0001f3ff\ufe0f]")


class _Part(Struct, rename="camel"):
    pass


class _Mention(_Part):
    start: int
    number: str | None = None
    uuid: str | None = None


class _Quote(_Part):
    author_number: str | None = None
    text: str | None = None


class _Reaction(_Part):
    emoji: str
    target_sent_timestamp: int
    target_author_number: str | None = None
    is_remove: bool = False


class _Attachment(_Part):
    id: str | None = None
    content_type: str | None = None
    filename: str | None = None
    size: int | None = None


class _Group(_Part):
    group_id: str


class _Data(_Part):
    timestamp: int
    message: str | None = None
    view_once: bool = False
    group_info: _Group | None = None
    mentions: list[_Mention] = []
    attachments: list[_Attachment] = []
    quote: _Quote | None = None
    reaction: _Reaction | None = None
    sticker: object = None
    contacts: object = None
    poll_create: object = None


class _Receipt(_Part):
    timestamps: list[int]
    is_delivery: bool = False


class _Envelope(_Part):
    source_uuid: str
    source_number: str | None = None
    source_name: str | None = None
    data_message: _Data | None = None
    receipt_message: _Receipt | None = None


class _Event(_Part):
    account: str
    envelope: _Envelope | None = None
    exception: object = None


def read(data: str, account: str) -> list[Inbound]:
    """Edits, typing, stories and the account's other devices come in fields that are not read."""
    event = calls.parse(data, _Event)
    if event is None or event.exception:
        log.warning("Skipped a Signal envelope that could not be decrypted or read")
        return []
    envelope = event.envelope
    if not envelope or event.account != account or envelope.source_number == account:
        return []
    sender = Sender(envelope.source_uuid, envelope.source_name or "")
    if receipt := envelope.receipt_message:
        return [
            Receipt(
                chat=sender.id,
                message_id=str(timestamp),
                status="delivered" if receipt.is_delivery else "read",
            )
            for timestamp in receipt.timestamps
        ]
    item = envelope.data_message and _item(envelope.data_message, sender, account)
    return [item] if item else []


def _item(data: _Data, sender: Sender, account: str) -> Message | Press | None:
    chat = GROUP + data.group_info.group_id if data.group_info else sender.id
    id = f"{sender.id}:{data.timestamp}"
    if reaction := data.reaction:
        if reaction.is_remove or reaction.target_author_number != account:
            return None
        target, emoji = str(reaction.target_sent_timestamp), _EMOJI_VARIANTS.sub("", reaction.emoji)
        return Press(chat=chat, id=id, sender=sender, message_id=target, data=emoji)
    text, unreadable = _text(data, account), _unreadable(data)
    files = () if unreadable else tuple(_file(each) for each in data.attachments if each.id)
    if not (data.message or files or unreadable):
        return None  # a change to the group, a timer or a profile
    quoted = data.quote
    quote = Quote(quoted.text or "", ours=quoted.author_number == account) if quoted else None
    mentioned = any(mention.number == account for mention in data.mentions)
    command = as_command(text)
    return Message(
        chat=chat,
        id=id,
        sender=sender,
        text=command or text,
        direct=not data.group_info,
        addressed=bool(not data.group_info or mentioned or command or (quote and quote.ours)),
        quote=quote,
        unreadable=unreadable,
        files=files,
    )


def _text(data: _Data, account: str) -> str:
    """Each mention stands in the text as one placeholder character."""
    mentions = iter(sorted(data.mentions, key=lambda mention: mention.start))

    def named(placeholder: re.Match[str]) -> str:
        mention = next(mentions, None)
        if mention is None or (mention.number == account and placeholder.start() == 0):
            return ""
        return f"@{mention.number or mention.uuid}"

    return re.sub(MENTION, named, data.message or "").strip()


def _unreadable(data: _Data) -> str:
    if data.view_once:
        return "I don't open view-once media, because I would keep a copy."
    if data.sticker or data.contacts or data.poll_create:
        return "I can't read stickers, contacts or polls."
    return ""


def _file(attachment: _Attachment) -> FileRef:
    media_type = attachment.content_type or "application/octet-stream"
    # The daemon leaves out Signal's voice flag. A recording is audio that has no name.
    voice = media_type.startswith("audio/") and not attachment.filename
    name = attachment.filename or f"attachment{mimetypes.guess_extension(media_type) or ''}"
    return FileRef(attachment.id or "", name, media_type, attachment.size, voice)
