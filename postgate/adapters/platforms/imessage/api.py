"""The BlueBubbles server's REST API."""

from collections.abc import AsyncGenerator
from typing import Any, Generic, TypeVar
from urllib.parse import urlencode

import httpx
from msgspec import Struct

from postgate.adapters.platforms.imessage.settings import IMessageSettings
from postgate.adapters.platforms.shared import calls
from postgate.adapters.platforms.shared.bearer import Complaint
from postgate.adapters.platforms.shared.calls import Failed
from postgate.adapters.platforms.shared.selfhosted import ServerApi, segment
from postgate.domain.outcomes import Refused, Unknown

T = TypeVar("T")

PAGE = 200
_FAILED, _QUEUED = "Messages error", "queued"


class Reply(Struct, Generic[T]):
    data: T


class Sent(Struct):
    guid: str
    error: int | None = None


class _Error(Struct):
    type: str
    message: str = ""


class _Failure(Struct):
    error: _Error
    data: Sent | None = None


class Api(ServerApi):
    prefix = "/api/v1"

    def __init__(self, settings: IMessageSettings) -> None:
        super().__init__(settings.api_base, {}, settings.password)
        # The server takes its password in the query only.
        self._query = f"?{urlencode({'password': settings.password.get_secret_value()})}"

    def complaint(self, body: bytes) -> Complaint | None:
        if (failure := calls.parse(body, _Failure)) is None:
            return None
        if failure.data and failure.data.error:
            return Complaint(_FAILED, str(failure.data.error))
        if "already queued" in failure.error.message:
            return Complaint(_QUEUED, "an earlier try is still running")
        # A script's error quotes the message that it was to send.
        from_script = failure.error.type == "iMessage Error"
        return Complaint(failure.error.type, "" if from_script else failure.error.message)

    def refine(self, method: str, response: httpx.Response, failed: Failed) -> calls.Failure:
        if failed.code == _FAILED:
            return Refused(str(failed))
        return Unknown(str(failed)) if failed.code == _QUEUED else failed.outcome

    async def send(self, method: str, path: str, **options: Any) -> bytes:
        return await super().send(method, path + self._query, **options)

    async def post(self, path: str, **options: Any) -> str:
        """Returns the id of the message that Messages has made."""
        sent = (await self.call("POST", path, Reply[Sent], **options)).data
        if sent.error:
            raise Failed(Refused(f"{_FAILED} {sent.error}"))
        return sent.guid

    async def rows(self, **query: Any) -> list[Any]:
        """One page of the Mac's messages."""
        query = {"with": ["chats", "attachments"], "sort": "ASC", "limit": PAGE, **query}
        return (await self.call("POST", "/message/query", Reply[list[Any]], json=query)).data

    def attachment(self, guid: str) -> AsyncGenerator[bytes, None]:
        return self.download(f"{self.prefix}/attachment/{segment(guid)}/download{self._query}")
