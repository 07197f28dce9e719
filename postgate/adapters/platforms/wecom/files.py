"""Files: encrypted downloads, and uploads in chunks over the connection."""

import math
import mimetypes
from base64 import b64decode, b64encode
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import suppress
from email.message import Message as Headers
from urllib.parse import unquote

import anyio
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.padding import PKCS7

from postgate.adapters.platforms.shared import calls
from postgate.adapters.platforms.shared.calls import Failed
from postgate.adapters.platforms.shared.downloads import Downloads
from postgate.adapters.platforms.wecom.link import Link
from postgate.domain.errors import PostgateError
from postgate.domain.inbound import FileRef
from postgate.domain.outcomes import NotSent
from postgate.domain.platform import Upload

# Not *.myqcloud.com, where anybody can have a bucket.
HOSTS = ("ww-aibot-img-1258476243.cos.ap-guangzhou.myqcloud.com", "*.work.weixin.qq.com")
MAX_FILE_BYTES = 20 * 2**20
MAX_IMAGE_BYTES = 10 * 2**20
CHUNK_BYTES = 512 * 1024
NAMING_S = 3.0
_STAND_IN_NAMES = {"image": "image.jpg", "video": "video.mp4"}


async def describe(downloads: Downloads, kind: str, url: str, key: str) -> FileRef:
    """A message does not name its file: only the download's headers do."""
    headers = Headers()
    with anyio.move_on_after(NAMING_S), suppress(PostgateError):
        async with downloads.open(url) as response:
            headers["content-disposition"] = response.headers.get("content-disposition", "")
    name = unquote(headers.get_filename("")) or _STAND_IN_NAMES.get(kind, "file")
    media_type = mimetypes.guess_type(name)[0] or "application/octet-stream"
    return FileRef(f"{key} {url}", name, media_type)  # both are void after five minutes


async def download(downloads: Downloads, file: FileRef) -> AsyncGenerator[bytes, None]:
    encoded_key, _, url = file.ref.partition(" ")
    try:
        key = b64decode(f"{encoded_key}==")  # it often comes without its padding
        cipher = Cipher(algorithms.AES256(key), modes.CBC(key[:16])).decryptor()
        padding = PKCS7(256).unpadder()
        async with downloads.open(url) as response:
            async for chunk in response.aiter_raw():
                yield padding.update(cipher.update(chunk))
        yield padding.update(cipher.finalize()) + padding.finalize()
    except ValueError:
        raise PostgateError("the file could not be decrypted") from None


async def upload(link: Link, source: Upload) -> dict[str, object]:
    """Returns the body of a message that shows the file."""
    file = source.file
    is_image = file.media_type in ("image/png", "image/jpeg") and file.size <= MAX_IMAGE_BYTES
    kind = "image" if is_image else "file"
    sizes = {"total_size": file.size, "total_chunks": math.ceil(file.size / CHUNK_BYTES)}
    with calls.showing_nothing():
        begun = await link.call(
            "aibot_upload_media_init", {"type": kind, "filename": file.name, **sizes}
        )
        session, index = {"upload_id": begun.get("upload_id")}, 0
        async for chunk in _even_chunks(source):
            piece = {"chunk_index": index, "base64_data": b64encode(chunk).decode()}
            await link.call("aibot_upload_media_chunk", session | piece)
            index += 1
        finished = await link.call("aibot_upload_media_finish", session)
    if not (media_id := finished.get("media_id")):
        raise Failed(NotSent("WeCom gave the upload no id"))
    return {"msgtype": kind, kind: {"media_id": media_id}}


async def _even_chunks(source: Upload) -> AsyncIterator[bytes]:
    held = b""
    async for chunk in source.chunks():
        held += chunk
        while len(held) >= CHUNK_BYTES:
            yield held[:CHUNK_BYTES]
            held = held[CHUNK_BYTES:]
    if held:
        yield held
