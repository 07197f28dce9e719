"""Files, in and out."""

import re
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

from postgate.adapters.platforms.telegram.api import BotApi, Failure, Json
from postgate.adapters.platforms.telegram.render import reads_as, render
from postgate.domain.content import Content, File
from postgate.domain.errors import PostgateError, Unreachable
from postgate.domain.inbound import FileRef
from postgate.domain.platform import Upload

MAX_UPLOAD_BYTES = 50_000_000
MAX_PHOTO_BYTES = 10_000_000
PHOTO_TYPES = ("image/jpeg", "image/png")
MAX_CAPTION_CHARS = 200
# Telegram shortens long names and replaces some characters, so only this many letters are compared.
NAME_LETTERS = 12

# The name and the type of a file that comes without them.
_USUAL = {
    "photo": ("photo.jpg", "image/jpeg"),
    "voice": ("voice.ogg", "audio/ogg"),
    "audio": ("audio.mp3", "audio/mpeg"),
    "video": ("video.mp4", "video/mp4"),
    "document": ("file", "application/octet-stream"),
}


def attached(message: Json) -> tuple[FileRef, ...]:
    kind = next((kind for kind in _USUAL if kind in message), None)
    if kind is None or "animation" in message:  # which has a `document` too
        return ()
    file = message[kind]
    if kind == "photo":
        file = max(file, key=lambda size: size["width"] * size["height"])
    name, media_type = _USUAL[kind]
    ref = FileRef(
        ref=str(file["file_id"]),
        name=str(file.get("file_name", name)),
        media_type=str(file.get("mime_type", media_type)),
        size=int(file.get("file_size", 0)) or None,
        voice=kind == "voice",
    )
    return (ref,)


async def download(api: BotApi, file: FileRef) -> AsyncGenerator[bytes, None]:
    found = await api.quick("getFile", {"file_id": file.ref})
    if isinstance(found, Failure):
        if found.says("temporarily unavailable"):
            raise Unreachable(f"Telegram does not have the file ready: {found.detail}")
        raise found.error("getFile")
    path = found.get("file_path", "")
    # A server started with --local names a file on its own disk.
    if not path or path.startswith("/") or ".." in path.split("/"):
        raise PostgateError("the Bot API server does not offer the file over HTTP")
    async with aclosing(api.download(path)) as chunks:
        async for chunk in chunks:
            yield chunk


async def send(api: BotApi, params: Json, upload: Upload) -> Any:
    """The message, or a Failure."""
    file = upload.file
    if file.media_type in PHOTO_TYPES and file.size <= MAX_PHOTO_BYTES:
        # A photo loses its name and its bytes, so a search knows it by its caption.
        caption = render(_caption(file))
        named = {"caption": caption["text"], "caption_entities": caption.get("entities", [])}
        sent = await api.upload("sendPhoto", params | named, "photo", upload)
        if not (isinstance(sent, Failure) and (sent.says("photo_") or sent.says("image_process"))):
            return sent
    params = params | {"disable_content_type_detection": True}
    return await api.upload("sendDocument", params, "document", upload)


def shows(message: Json, file: File) -> bool:
    """Whether this is what `send` makes of the file."""
    if "photo" in message:
        return reads_as(message.get("caption", ""), _caption(file))
    document = message.get("document", {})
    same_name = _letters(document.get("file_name", "")) == _letters(file.name)
    return same_name and document.get("file_size") == file.size


def _caption(file: File) -> Content:
    return Content(file.name[:MAX_CAPTION_CHARS])


def _letters(name: str) -> str:
    return re.sub("[^A-Za-z0-9]", "", name)[:NAME_LETTERS]
