"""A message callback as a Message."""

import logging
import re
from collections.abc import Iterator

from msgspec import Struct, field

from postgate.adapters.platforms.shared.commands import as_command
from postgate.adapters.platforms.shared.downloads import Downloads
from postgate.adapters.platforms.shared.webhooks import readable
from postgate.adapters.platforms.wecom import files
from postgate.adapters.platforms.wecom.link import Frame
from postgate.domain.inbound import Message, Quote, Sender

log = logging.getLogger(__name__)

GROUP = "group:"
# The callback does not say what the bot is called, so the mention ends at the first space.
_LEADING_MENTION = re.compile(r"\A\s*@\S+")


class _Words(Struct):
    content: str = ""


class _Media(Struct):
    url: str
    aeskey: str = ""


class _Mixed(Struct):
    msg_item: list["_Piece"] = []


class _Piece(Struct, kw_only=True):
    text: _Words | None = None
    voice: _Words | None = None  # WeCom gives its own transcript, and no sound
    image: _Media | None = None
    video: _Media | None = None
    file: _Media | None = None
    mixed: _Mixed | None = None


class _Person(Struct):
    userid: str


class _Callback(_Piece, kw_only=True):
    msgid: str
    sender: _Person = field(name="from")
    chattype: str = "single"
    chatid: str = ""
    quote: _Piece | None = None


async def read(frame: Frame, downloads: Downloads) -> Message | None:
    if (callback := next(readable([frame.body], _Callback), None)) is None:
        log.warning("Skipped a WeCom message that could not be read")
        return None
    direct, text = callback.chattype != "group", _words(callback)
    attached = [
        await files.describe(downloads, kind, media.url, media.aeskey)
        for kind, media in _media(callback)
    ]
    unreadable = "" if text or attached else "I can't read this kind of message."
    text = (text if direct else _LEADING_MENTION.sub("", text)).strip()
    return Message(
        chat=callback.sender.userid if direct else GROUP + callback.chatid,
        id=callback.msgid,
        sender=Sender(callback.sender.userid),
        text=as_command(text) or text,
        direct=direct,
        quote=Quote(_words(callback.quote)) if callback.quote else None,
        unreadable=unreadable,
        files=tuple(attached),
        context=frame.headers.req_id,
    )


def _pieces(piece: _Piece) -> list[_Piece]:
    return piece.mixed.msg_item if piece.mixed else [piece]


def _words(piece: _Piece) -> str:
    return "\n".join(words.content for each in _pieces(piece) if (words := each.text or each.voice))


def _media(piece: _Piece) -> Iterator[tuple[str, _Media]]:
    for each in _pieces(piece):
        for kind, media in (("image", each.image), ("video", each.video), ("file", each.file)):
            if media:
                yield kind, media
