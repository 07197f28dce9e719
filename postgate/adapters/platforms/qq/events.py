"""QQ's events as messages."""

import logging
import mimetypes
import re
from datetime import datetime

from msgspec import Struct

from postgate.adapters.platforms.qq.webhook import Payload
from postgate.adapters.platforms.shared.commands import as_command
from postgate.adapters.platforms.shared.webhooks import readable
from postgate.domain.inbound import FileRef, Message, Sender

log = logging.getLogger(__name__)

GROUP = "group:"
_FACE = re.compile(r"<faceType=[^<>]*>")


class _Author(Struct):
    user_openid: str = ""
    member_openid: str = ""
    username: str = ""
    bot: bool = False


class _Attachment(Struct):
    url: str = ""
    content_type: str = ""
    filename: str = ""
    size: int | None = None
    voice_wav_url: str = ""
    asr_refer_text: str = ""  # QQ's own transcript


class _Said(Struct):
    id: str
    author: _Author
    timestamp: datetime
    content: str = ""
    group_openid: str = ""
    attachments: list[_Attachment] = []


def read(payload: Payload) -> Message | None:
    """A message's id begins with its time, on which the right to reply depends."""
    if payload.t not in ("C2C_MESSAGE_CREATE", "GROUP_AT_MESSAGE_CREATE"):
        return None
    said = next(readable([payload.d], _Said), None)
    if not said or not (sender := said.author.member_openid or said.author.user_openid):
        log.warning("Skipped a QQ message that could not be read")
        return None
    transcripts = (each.asr_refer_text for each in said.attachments)
    text = "\n".join(filter(None, (_FACE.sub("[emoji]", said.content).strip(), *transcripts)))
    files = tuple(_file(each) for each in said.attachments if each.url and not each.asr_refer_text)
    id = f"{int(said.timestamp.timestamp())}:{said.id}"
    return Message(
        chat=GROUP + said.group_openid if said.group_openid else sender,
        id=id,
        sender=Sender(sender, said.author.username, said.author.bot),
        text=as_command(text) or text,
        direct=not said.group_openid,
        unreadable="" if text or files else "I see nothing in this message that I can read.",
        files=files,
        context=id,
    )


def _file(attachment: _Attachment) -> FileRef:
    if attachment.voice_wav_url:
        return FileRef(_absolute(attachment.voice_wav_url), "voice.wav", "audio/wav", voice=True)
    name, kind = attachment.filename or "file", attachment.content_type
    guessed = "audio/silk" if kind == "voice" else mimetypes.guess_type(name)[0]
    media_type = kind if "/" in kind else guessed or "application/octet-stream"
    return FileRef(_absolute(attachment.url), name, media_type, attachment.size, kind == "voice")


def _absolute(url: str) -> str:
    """QQ may leave the scheme out, or give plain HTTP for a host of its own."""
    if re.match(r"http://[^/]+\.(qq\.com|qq\.com\.cn|qpic\.cn)/", url):
        url = url.removeprefix("http:")
    return url if re.match("https?://", url) else f"https://{url.removeprefix('//')}"
