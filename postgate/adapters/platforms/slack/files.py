"""Files in and out."""

from collections.abc import AsyncGenerator

from msgspec import Struct

from postgate.adapters import bodies
from postgate.adapters.platforms.shared import calls
from postgate.adapters.platforms.shared.calls import Failed
from postgate.adapters.platforms.shared.downloads import Downloads
from postgate.adapters.platforms.slack import render
from postgate.adapters.platforms.slack.api import Api, Reply
from postgate.domain.content import Content
from postgate.domain.errors import PostgateError, Unreachable
from postgate.domain.outcomes import Refused
from postgate.domain.platform import Destination, Upload

HOSTS = ("files.slack.com", "files-origin.slack.com")
MAX_BYTES = 1000**3


class _Ticket(Struct):
    file_id: str
    upload_url: str


class _File(Struct):
    url_private: str = ""
    url_private_download: str = ""
    size: int | None = None


class _Info(Struct):
    file: _File


async def share(api: Api, downloads: Downloads, to: Destination, upload: Upload, key: str) -> str:
    """The file's id. Nothing shows in the chat before the last of the three steps."""
    file = upload.file
    with calls.showing_nothing():
        ticket = await api.call(
            "files.getUploadURLExternal", _Ticket, filename=file.name, length=file.size
        )
        if not downloads.allows(ticket.upload_url):
            raise Failed(Refused("the address for the upload is not Slack's"))
        response, _ = await calls.request(
            api.http,
            "POST",
            ticket.upload_url,
            body=bodies.raw(upload),
            timeout_s=calls.UPLOAD_TIMEOUT_S,
        )
        if response.status_code != 200:
            raise Failed(calls.classify(response, None))
    await api.call(
        "files.completeUploadExternal",
        Reply,
        files=[{"id": ticket.file_id, "title": file.name}],
        channel_id=to.chat,
        thread_ts=to.thread,
        # This method takes no metadata. A caption is the only place for the key.
        blocks=render.blocks(Content(file.name), key),
    )
    return ticket.file_id


async def download(api: Api, downloads: Downloads, id: str) -> AsyncGenerator[bytes, None]:
    # An event from a channel shared between workspaces holds nothing but the file's id.
    try:
        file = (await api.call("files.info", _Info, file=id)).file
        credentials = {"authorization": f"Bearer {await api.token.get()}"}
    except Failed as failed:
        if failed.for_good:
            raise PostgateError(f"Slack does not give out the file: {failed}") from None
        raise Unreachable(f"the file could not be fetched: {failed}", failed.wait_s) from None
    async with downloads.open(file.url_private_download or file.url_private, credentials) as reply:
        # Slack answers a token that may not read the file with its sign-in page, and a 200.
        is_page = reply.headers.get("content-type", "").startswith("text/html")
        if is_page and reply.headers.get("content-length") != str(file.size):
            raise PostgateError("Slack sent its sign-in page in place of the file")
        async for chunk in reply.aiter_raw():
            yield chunk
