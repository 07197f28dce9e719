"""signal-cli's JSON-RPC calls and its stream of events."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, TypeVar

import httpx
import msgspec
from msgspec import Struct, field

from postgate.adapters.http import Http
from postgate.adapters.platforms.shared import calls
from postgate.adapters.platforms.shared.calls import Failed
from postgate.adapters.platforms.shared.inline_files import json_with_file
from postgate.adapters.platforms.signal.settings import SignalSettings
from postgate.domain.errors import Unreachable
from postgate.domain.outcomes import NotSent, Refused, Throttled, Unknown
from postgate.domain.platform import Upload

log = logging.getLogger(__name__)

T = TypeVar("T")

SILENCE_S = 45.0  # the daemon writes a comment every 15 s
UNSTATED_WAIT_S = 60
USER_ERROR, UNTRUSTED_KEY, RATE_LIMIT = -1, -4, -5
BAD_REQUEST, NO_SUCH_METHOD, NO_SUCH_ACCOUNT = -32600, -32601, -32602
WRONG_HOST = 421


class Delivery(Struct, rename="camel"):
    """How a send went for one recipient."""

    type: str
    retry_after_seconds: int | None = None


class Sent(Struct):
    timestamp: int = 0
    results: list[Delivery] = []


class _ErrorData(Struct):
    response: Sent = field(default_factory=Sent)


class _Error(Struct):
    code: int
    message: str | None = None
    data: _ErrorData | None = None


class _Reply(Struct):
    jsonrpc: str
    result: Any = None
    error: _Error | None = None


class Daemon:
    """Calls raise Failed."""

    def __init__(self, settings: SignalSettings) -> None:
        self._base = f"{str(settings.api_base).rstrip('/')}/api/v1"
        self._account = settings.account
        self._http = Http()

    async def call(self, method: str, shape: type[T], **params: Any) -> T:
        return await self._post(shape, json=self._request(method, params))

    async def send(self, **params: Any) -> str:
        return _message_id(await self.call("send", Sent, **params))

    async def send_file(self, prefix: str, upload: Upload, **params: Any) -> str:
        body = json_with_file(
            lambda data: self._request("send", {**params, "attachment": [prefix + data]}), upload
        )
        return _message_id(await self._post(Sent, body=body, timeout_s=calls.UPLOAD_TIMEOUT_S))

    @asynccontextmanager
    async def events(self) -> AsyncIterator[AsyncIterator[bytes]]:
        """The daemon fetches messages from Signal while this is open."""
        url, query = f"{self._base}/events", {"account": self._account}
        try:
            async with self._http.stream("GET", url, params=query, timeout_s=SILENCE_S) as response:
                if response.status_code != 200:
                    raise Unreachable(f"signal-cli gives no events: HTTP {response.status_code}")
                yield response.aiter_raw()
        except httpx.TransportError as error:
            raise Unreachable(f"signal-cli is not available: {error}") from None

    async def aclose(self) -> None:
        await self._http.aclose()

    def _request(self, method: str, params: dict[str, Any]) -> dict[str, Any]:
        params = {"account": self._account, **params}
        return {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}

    async def _post(self, shape: type[T], **options: Any) -> T:
        response, body = await calls.request(self._http, "POST", f"{self._base}/rpc", **options)
        if response.status_code == WRONG_HOST:
            hint = "api_base must have the host and port that were given to --http"
            raise Failed(NotSent(hint), WRONG_HOST)
        if (reply := calls.parse(body, _Reply)) is None:
            raise Failed(calls.classify(response, None), response.status_code)
        if reply.error:
            raise Failed(_classify(reply.error), code=str(reply.error.code))
        try:
            return msgspec.convert(reply.result, shape)
        except msgspec.ValidationError:
            raise Failed(Unknown("signal-cli's reply could not be read")) from None


def _message_id(sent: Sent) -> str:
    """The daemon reports success if one member of a group got the message."""
    if not sent.timestamp:
        raise Failed(Unknown("signal-cli's reply names no message"))
    if missed := sum(each.type != "SUCCESS" for each in sent.results):
        log.warning("Signal message %d missed %d members of its group", sent.timestamp, missed)
    return str(sent.timestamp)


def _classify(error: _Error) -> calls.Failure:
    deliveries = error.data.response.results if error.data else []
    kinds = sorted({each.type for each in deliveries})
    said = (error.message or "").partition("data:")[0]  # a bad attachment is quoted whole
    detail = calls.redact(" ".join((f"{error.code} {said}", *kinds)))
    # The daemon calls this a user error, but its request to Signal may have arrived.
    if "NETWORK_FAILURE" in kinds:
        return Unknown(detail)
    if error.code == RATE_LIMIT or "RATE_LIMIT_FAILURE" in kinds:
        wait_s = max((each.retry_after_seconds or 0 for each in deliveries), default=0)
        return Throttled(wait_s or UNSTATED_WAIT_S, "account")
    if error.code == NO_SUCH_ACCOUNT:
        return NotSent(detail)
    if error.code in (USER_ERROR, UNTRUSTED_KEY, BAD_REQUEST, NO_SUCH_METHOD):
        return Refused(detail)
    return Unknown(detail)
