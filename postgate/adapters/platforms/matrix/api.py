"""Calls to the homeserver, and what each way of failing proves."""

import json
from collections.abc import Mapping
from typing import Any, TypeVar
from urllib.parse import quote

import httpx
import msgspec

from postgate.adapters.http import NEVER_SENT, Http
from postgate.adapters.platforms.matrix.settings import MatrixSettings
from postgate.domain.errors import Misconfigured, PostgateError, Unreachable
from postgate.domain.outcomes import NotSent, Refused, Throttled, Unknown

T = TypeVar("T")
Failure = NotSent | Throttled | Refused | Unknown

CALL_TIMEOUT_S = 30.0
UNSTATED_WAIT_S = 5.0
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


class Failed(Exception):
    def __init__(self, outcome: Failure, status: int = 0) -> None:
        super().__init__(
            f"rate limited for {outcome.wait_s:g} s"
            if isinstance(outcome, Throttled)
            else outcome.detail
        )
        self.outcome = outcome
        self.status = status
        self.for_good = isinstance(outcome, Refused)
        self.wait_s = outcome.wait_s if isinstance(outcome, Throttled | Unknown) else 0.0

    def for_operator(self) -> PostgateError:
        if self.status == 401:
            return Misconfigured(f"the homeserver does not accept `token`: {self}")
        if 300 <= self.status < 500 and self.status not in (408, 429):
            return Misconfigured(f"`api_base` does not serve this Matrix account: {self}")
        return Unreachable(f"the homeserver is not available: {self}", self.wait_s)


class Api:
    def __init__(self, settings: MatrixSettings) -> None:
        self._base = f"{str(settings.api_base).rstrip('/')}/_matrix/client"
        self._token = settings.token
        self._http = Http({"authorization": f"Bearer {settings.token.get_secret_value()}"})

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
        url = "/".join([self._base, version, *map(_segment, path)])
        try:
            response, data = await self._http.fetch(
                method, url, json=body, params=params, timeout_s=timeout_s
            )
        except NEVER_SENT as error:
            raise Failed(NotSent(str(error))) from None
        except httpx.TransportError as error:
            raise Failed(Unknown(str(error))) from None
        if response.status_code == 200 and (parsed := _parse(data, reply)) is not None:
            return parsed
        raise Failed(self._classify(response, _parse(data, _Error)), response.status_code)

    def _classify(self, response: httpx.Response, error: _Error | None) -> Failure:
        status = response.status_code
        wait_s = _wait_asked_for(response, error)
        if status == 429:
            return Throttled(wait_s or UNSTATED_WAIT_S, "account")
        if error is None:
            return Unknown(f"HTTP {status} with a body that is not a Matrix reply", wait_s)
        said = f"HTTP {status} {error.errcode}: {error.error}"
        detail = said.replace(self._token.get_secret_value(), "***")[:200]
        if status == 408 or not 400 <= status < 500:
            return Unknown(detail, wait_s)
        if status == 401 or error.errcode in MENDABLE:
            return NotSent(detail)
        return Refused(detail)

    async def aclose(self) -> None:
        await self._http.aclose()


def _segment(text: str) -> str:
    # Ids come from other people's events. Dots are escaped so that ".." stays an id.
    escaped = quote(text, safe="", errors="replace")
    return escaped if escaped.strip(".") else escaped.replace(".", "%2E")


def _parse(data: bytes, shape: type[T]) -> T | None:
    try:
        # msgspec's own parser would refuse a whole sync over one lone surrogate.
        return msgspec.convert(json.loads(data), shape)
    except (ValueError, RecursionError, msgspec.ValidationError):
        return None


def _wait_asked_for(response: httpx.Response, error: _Error | None) -> float:
    # The header is the newer of the two, but is rounded up to whole seconds.
    if error and error.retry_after_ms and error.retry_after_ms > 0:
        return error.retry_after_ms / 1000
    header = response.headers.get("retry-after", "")
    return float(header) if header.isdecimal() else 0.0
