"""Calling the Messaging API, and what its replies prove."""

from typing import Any, TypeVar
from urllib.parse import quote

from msgspec import Struct

from postgate.adapters.http import Http
from postgate.adapters.platforms.line.settings import LineSettings
from postgate.adapters.platforms.shared import calls
from postgate.adapters.platforms.shared.calls import Failed
from postgate.domain.outcomes import Refused, Unknown

T = TypeVar("T")


class _Detail(Struct):
    message: str = ""
    property: str = ""


class _Error(Struct):
    message: str
    details: list[_Detail] = []


class _Transcoding(Struct):
    status: str


class Api:
    def __init__(self, settings: LineSettings) -> None:
        self._token = settings.token
        self.credentials = {"authorization": f"Bearer {settings.token.get_secret_value()}"}
        self._http = Http(self.credentials)
        self._base = f"{str(settings.api_base).rstrip('/')}/v2/bot/"
        self._content_base = f"{settings.content_base}/v2/bot/"

    def content_url(self, message_id: str) -> str:
        return f"{self._content_base}message/{quote(message_id, '')}/content"

    async def may_become_ready(self, message_id: str) -> bool:
        """LINE converts audio and video first, and answers 202 without them until it has."""
        url = f"{self.content_url(message_id)}/transcoding"
        try:
            return (await self._call("GET", url, _Transcoding)).status != "failed"
        except Failed as failed:
            return not failed.for_good

    async def call(self, method: str, path: str, shape: type[T], **options: Any) -> T:
        return await self._call(method, self._base + path, shape, **options)

    async def _call(self, method: str, url: str, shape: type[T], **options: Any) -> T:
        response, body = await calls.request(self._http, method, url, **options)
        status = response.status_code
        # 409 answers a repeated retry key, with the result of the call that was accepted.
        if response.is_success or status == 409:
            if (result := calls.parse(body, shape)) is None:
                raise Failed(Unknown(f"HTTP {status} with a body that could not be read"))
            return result
        said = None
        if error := calls.parse(body, _Error):
            details = (f"{each.property}: {each.message}" for each in error.details)
            said = calls.redact("; ".join((error.message, *details)), self._token)
        if status == 429 and said and "monthly limit" in said:
            raise Failed(Refused(f"the month's quota of messages is spent: {said}", "window"))
        raise Failed(calls.classify(response, said, scope="account"), status)

    async def aclose(self) -> None:
        await self._http.aclose()
