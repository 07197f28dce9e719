"""Request bodies that are streamed, so that a file is never held in memory."""

import re
import secrets
from collections.abc import AsyncIterator, Callable, Mapping
from typing import NamedTuple

import httpx

from postgate.domain.content import File
from postgate.domain.platform import Upload

_MEDIA_TYPE = re.compile(r"[\w.+-]+/[\w.+-]+", re.ASCII)


class Body(NamedTuple):
    media_type: str
    size: int  # many upload endpoints refuse a body of unstated length
    chunks: Callable[[], AsyncIterator[bytes]]


def media_type_of(file: File) -> str:
    """Safe in a header, whatever the agent called it."""
    found = _MEDIA_TYPE.match(file.media_type)
    return found[0] if found else "application/octet-stream"


def raw(upload: Upload) -> Body:
    return Body(media_type_of(upload.file), upload.file.size, upload.chunks)


def multipart(fields: Mapping[str, str], file_field: str, upload: Upload) -> Body:
    """`multipart/form-data`: the fields, then the file."""
    stand_in = secrets.token_bytes(16)
    file = (upload.file.name, stand_in, media_type_of(upload.file))
    form = httpx.Request("POST", "/", data=fields, files={file_field: file})
    before, _, after = form.read().partition(stand_in)
    return framed(form.headers["content-type"], before, upload, after)


def framed(media_type: str, before: bytes, upload: Upload, after: bytes) -> Body:
    async def chunks() -> AsyncIterator[bytes]:
        yield before
        async for chunk in upload.chunks():
            yield chunk
        yield after

    return Body(media_type, len(before) + upload.file.size + len(after), chunks)
