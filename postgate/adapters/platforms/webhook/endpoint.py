"""Signed requests to the other system, which answers with a status alone."""

import secrets
from collections.abc import AsyncGenerator, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

import httpx
import msgspec
from pydantic import SecretStr

from postgate.adapters import standard_webhooks
from postgate.adapters.http import Http
from postgate.adapters.platforms.shared import calls
from postgate.adapters.platforms.shared.calls import Failed
from postgate.domain.errors import Unreachable
from postgate.domain.outcomes import Refused, Unknown

NAME = "The webhook's endpoint"


class Endpoint:
    def __init__(self, url: str, keys: Sequence[SecretStr]) -> None:
        self._url = url
        self._keys = keys
        self._http = Http()

    async def post(self, type: str, data: Mapping[str, Any], key: str = "") -> None:
        """Raises Failed."""
        response, _ = await calls.request(
            self._http, "POST", self._url, **self._signed(type, data, key)
        )
        _require_success(response, type)

    async def fetch_file(self, ref: str) -> AsyncGenerator[bytes, None]:
        options = self._signed("file.get", {"ref": ref})
        try:
            async with self._http.stream(
                "POST", self._url, timeout_s=calls.CALL_TIMEOUT_S, **options
            ) as response:
                with calls.for_operator(NAME):
                    _require_success(response, "file.get")
                async for chunk in response.aiter_raw():
                    yield chunk
        except httpx.TransportError as error:
            raise Unreachable(f"the file could not be fetched: {error}") from None

    def _signed(self, type: str, data: Mapping[str, Any], key: str = "") -> dict[str, Any]:
        body = msgspec.json.encode({"type": type, "timestamp": datetime.now(UTC), "data": data})
        headers = standard_webhooks.sign(self._keys, key or secrets.token_hex(12), body)
        return {"json": msgspec.Raw(body), "headers": headers}

    async def aclose(self) -> None:
        await self._http.aclose()


def _require_success(response: httpx.Response, type: str) -> None:
    if response.is_success:
        return
    # The body is never kept: nothing is known of what it may quote.
    status = response.status_code
    outcome = calls.classify(response, f"for {type}")
    if status == 409:  # the usual answer while the first request with this id is being handled
        outcome = Unknown(f"HTTP 409 for {type}")
    elif isinstance(outcome, Refused) and type in ("message.edit", "message.delete"):
        outcome = Refused(outcome.detail, "gone" if status in (404, 410) else "frozen")
    raise Failed(outcome, status)
