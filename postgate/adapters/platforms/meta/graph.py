"""Calling the Graph API, and what its errors prove. The code says more than the HTTP status."""

import hmac
from typing import Any, Literal, TypeVar

import httpx
from msgspec import Struct

from postgate.adapters.http import Http
from postgate.adapters.platforms.meta.settings import MetaSettings
from postgate.adapters.platforms.shared import calls
from postgate.adapters.platforms.shared.calls import Failed, Failure
from postgate.domain.outcomes import NotSent, Refused, Throttled, Unknown

T = TypeVar("T")

_CREDENTIALS = {0, 102, 190}
_PERMISSIONS = {3, 10, 131005, *range(200, 300)}
# Meta documents sends that were delivered in spite of code 1.
_PERHAPS_DONE = {1, 2, 1200, 131000, 131016}
_MAINTENANCE = 131057
_WINDOW_CLOSED = 131047
_WINDOW_CLOSED_SUBCODES = {2018065, 2018278, 2534022}
# The waits to take where Meta states none.
_THROTTLES: dict[int, tuple[float, Literal["chat", "account"]]] = {
    **dict.fromkeys((4, 17, 32, 613, 80001, 80006, 80007), (60, "account")),
    130429: (2, "account"),
    131056: (6, "chat"),
}


class ErrorData(Struct):
    details: str = ""


class Error(Struct):
    code: int
    error_subcode: int = 0
    message: str = ""
    error_data: ErrorData | str | None = None
    is_transient: bool = False

    def __str__(self) -> str:
        code = f"{self.code}/{self.error_subcode}" if self.error_subcode else self.code
        details = self.error_data.details if isinstance(self.error_data, ErrorData) else ""
        return f"error {code}: {details or self.message}"


class _ErrorReply(Struct):
    error: Error


class _Usage(Struct):
    estimated_time_to_regain_access: float = 0  # minutes


class Graph:
    def __init__(self, settings: MetaSettings) -> None:
        token = settings.token.get_secret_value()
        self.credentials = {"authorization": f"Bearer {token}"}
        self._http = Http(self.credentials)
        self._base = f"{str(settings.api_base).rstrip('/')}/{settings.api_version}/"
        # Apps can be set to require this proof. It also shows a wrong app secret at once.
        secret = settings.app_secret.get_secret_value()
        self._proof = hmac.new(secret.encode(), token.encode(), "sha256").hexdigest()
        self._secrets = (token, secret, self._proof)

    async def get(self, path: str, shape: type[T], **params: str) -> T:
        return await self._call("GET", path, shape, params)

    async def post(self, path: str, shape: type[T], **options: Any) -> T:
        return await self._call("POST", path, shape, {}, **options)

    async def _call(
        self, method: str, path: str, shape: type[T], params: dict[str, str], **options: Any
    ) -> T:
        params = {**params, "appsecret_proof": self._proof}
        response, body = await calls.request(
            self._http, method, self._base + path, params=params, **options
        )
        if response.is_success and (result := calls.parse(body, shape)) is not None:
            return result
        if (reply := calls.parse(body, _ErrorReply)) is None:
            raise Failed(calls.classify(response, None, scope="account"), response.status_code)
        detail = calls.redact(str(reply.error), *self._secrets)
        status = 401 if reply.error.code in _CREDENTIALS else response.status_code
        raise Failed(_classify(reply.error, detail, response), status)

    async def aclose(self) -> None:
        await self._http.aclose()


def _classify(error: Error, detail: str, response: httpx.Response) -> Failure:
    if throttle := _THROTTLES.get(error.code):
        return Throttled(_stated_wait(response) or throttle[0], throttle[1])
    if error.code == _WINDOW_CLOSED or error.error_subcode in _WINDOW_CLOSED_SUBCODES:
        return Refused(detail, "window")
    # With a subcode, a permission error is about one recipient and not about the app.
    lacks_permission = error.code in _PERMISSIONS and not error.error_subcode
    if lacks_permission or error.code in _CREDENTIALS or error.code == _MAINTENANCE:
        return NotSent(detail)
    if error.code in _PERHAPS_DONE or error.is_transient:
        return Unknown(detail)
    return calls.classify(response, detail, scope="account")


def _stated_wait(response: httpx.Response) -> float:
    header = response.headers.get("x-business-use-case-usage", "")
    usages = calls.parse(header, dict[str, list[_Usage]]) or {}
    minutes = [usage.estimated_time_to_regain_access for each in usages.values() for usage in each]
    return max(calls.retry_after(response), 60 * max(minutes, default=0))
