"""Calls to the homeserver, and what each way of failing proves."""

from collections.abc import AsyncGenerator, Mapping
from typing import Any, TypeVar
from urllib.parse import quote

import msgspec

from postgate.adapters import bodies
from postgate.adapters.http import Http
from postgate.adapters.platforms.matrix.settings import MatrixSettings
from postgate.adapters.platforms.shared.calls import (
    CALL_TIMEOUT_S,
    UPLOAD_TIMEOUT_S,
    Failed,
    classify,
    parse,
    redact,
    request,
    showing_nothing,
)
from postgate.adapters.platforms.shared.downloads import Downloads
from postgate.domain.errors import Misconfigured, PostgateError
from postgate.domain.outcomes import NotSent, Refused
from postgate.domain.platform import Upload

T = TypeVar("T")

# These are about the account or the server, not the call, and end when an operator mends them.
MENDABLE = {
    "M_CONSENT_NOT_GIVEN",
    "M_RESOURCE_LIMIT_EXCEEDED",
    "M_UNRECOGNIZED",
    "M_USER_SUSPENDED",
}


class Anything(msgspec.Struct):
    """A reply whose fields do not matter."""


class _Error(msgspec.Struct):
    errcode: str
    error: str = ""
    retry_after_ms: float | None = None


class _Uploaded(msgspec.Struct):
    content_uri: str


def operator_error(failed: Failed) -> PostgateError:
    error = failed.for_operator("the homeserver")
    if failed.status == 401:
        return Misconfigured(f"the homeserver does not accept `token`: {failed}")
    if isinstance(error, Misconfigured):
        return Misconfigured(f"`api_base` does not serve this Matrix account: {failed}")
    return error


class Api:
    def __init__(self, settings: MatrixSettings) -> None:
        self._base = f"{str(settings.api_base).rstrip('/')}/_matrix"
        self._token = settings.token
        self._credentials = {"authorization": f"Bearer {settings.token.get_secret_value()}"}
        self._http = Http(self._credentials)
        self._downloads = Downloads(settings.api_base, settings.media_hosts)

    async def call(
        self,
        reply: type[T],
        method: str,
        *path: str,
        body: Any = None,
        params: Mapping[str, str | int] | None = None,
        timeout_s: float = CALL_TIMEOUT_S,
        version: str = "v3",
    ) -> T:
        """Make one request, or raise Failed."""
        url = self._url("client", version, *path)
        return await self._request(
            reply, method, url, json=body, params=params, timeout_s=timeout_s
        )

    async def upload(self, upload: Upload) -> str:
        """The file's mxc:// address."""
        with showing_nothing():
            uploaded = await self._request(
                _Uploaded,
                "POST",
                self._url("media", "v3", "upload"),
                body=bodies.raw(upload),
                params={"filename": upload.file.name},
                timeout_s=UPLOAD_TIMEOUT_S,
            )
        return uploaded.content_uri

    def download(self, mxc: str) -> AsyncGenerator[bytes, None]:
        """Always through our own homeserver, whichever one the address names."""
        server, _, media_id = mxc.removeprefix("mxc://").partition("/")
        url = self._url("client", "v1", "media", "download", server, media_id)
        return self._downloads.stream(url, self._credentials)

    def _url(self, *path: str) -> str:
        return "/".join([self._base, *map(_segment, path)])

    async def _request(self, reply: type[T], method: str, url: str, **options: Any) -> T:
        response, data = await request(self._http, method, url, **options)
        if response.status_code == 200 and (parsed := parse(data, reply)) is not None:
            return parsed
        error = parse(data, _Error)
        said = redact(f"{error.errcode}: {error.error}", self._token) if error else None
        # Retry-After is the newer of the two, but is rounded up to whole seconds.
        wait_s = max(error.retry_after_ms or 0, 0) / 1000 if error else 0.0
        outcome = classify(response, said, wait_s=wait_s, scope="account")
        if isinstance(outcome, Refused) and error and error.errcode in MENDABLE:
            outcome = NotSent(outcome.detail)
        raise Failed(outcome, response.status_code)

    async def aclose(self) -> None:
        await self._http.aclose()
        await self._downloads.aclose()


def _segment(text: str) -> str:
    # Ids come from other people's events. Dots are escaped so that ".." stays an id.
    escaped = quote(text, safe="", errors="replace")
    return escaped if escaped.strip(".") else escaped.replace(".", "%2E")
