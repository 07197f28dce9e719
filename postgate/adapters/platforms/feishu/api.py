"""Calling Feishu's server API, and what its replies prove."""

import re
from collections.abc import AsyncGenerator
from typing import Any, Literal, TypeVar
from urllib.parse import quote

import httpx
from msgspec import Struct

from postgate.adapters.http import Http, read_body
from postgate.adapters.platforms.feishu.settings import FeishuSettings
from postgate.adapters.platforms.shared.calls import (
    CALL_TIMEOUT_S,
    Failed,
    Failure,
    classify,
    parse,
    redact,
    request,
    retry_after,
)
from postgate.adapters.platforms.shared.tokens import AccessToken
from postgate.domain.errors import PostgateError, Unreachable
from postgate.domain.outcomes import NotSent, Refused, Throttled, Unknown

T = TypeVar("T")

NAME = "Feishu"
MESSAGES = "/open-apis/im/v1/messages"

APP_RATE_LIMIT = 99991400
CHAT_RATE_LIMIT = 230020
STILL_SENDING = 230049
STALE_TOKEN = (99991661, 99991663)
INTERNAL_ERRORS = (1, 1000040343)
# The limits without a stated wait are all counted by the second.
UNSTATED_WAIT_S = 1.0

_REASONS: dict[int, Literal["markup", "gone", "frozen"]] = {
    230025: "markup",  # too long, once Feishu has expanded the styles
    230099: "markup",
    230011: "gone",
    230110: "gone",
    231003: "gone",
    230009: "frozen",  # too old to recall
    230031: "frozen",  # too old to edit
}


class _Status(Struct):
    code: int
    msg: str = ""


class _Token(Struct):
    tenant_access_token: str
    expire: float


def message_path(message_id: str) -> str:
    return f"{MESSAGES}/{quote(message_id, safe='')}"


class Api:
    def __init__(self, settings: FeishuSettings) -> None:
        self._settings = settings
        self._base = str(settings.api_base).rstrip("/")
        self._http = Http()
        self._token = AccessToken(self._issue_token)

    async def call(self, method: str, path: str, shape: type[T], **options: Any) -> T:
        """The whole reply as `shape`, or raise Failed."""
        return await self._call(method, path, shape, await self._token.get(), **options)

    async def log_in(self, path: str, shape: type[T], id_field: str, secret_field: str) -> T:
        """A call that takes the app's credentials instead of a token."""
        app_id, secret = self._settings.app_id, self._settings.app_secret.get_secret_value()
        return await self._call(
            "POST", path, shape, "", json={id_field: app_id, secret_field: secret}
        )

    async def download(self, path: str) -> AsyncGenerator[bytes, None]:
        if not path.startswith(f"{MESSAGES}/"):
            raise PostgateError("the file is not part of a Feishu message")
        try:
            token = await self._token.get()
            async with self._http.stream(
                "GET", self._base + path, headers=_bearer(token), timeout_s=CALL_TIMEOUT_S
            ) as response:
                if response.status_code != 200:
                    raise self._failed(response, parse(await read_body(response), _Status), token)
                async for chunk in response.aiter_raw():
                    yield chunk
        except Failed as failed:
            raise failed.for_operator(NAME) from None
        except httpx.TransportError as error:
            raise Unreachable(f"the file could not be fetched: {error}") from None

    async def _issue_token(self) -> tuple[str, float]:
        path = "/open-apis/auth/v3/tenant_access_token/internal"
        token = await self.log_in(path, _Token, "app_id", "app_secret")
        return token.tenant_access_token, token.expire

    async def _call(self, method: str, path: str, shape: type[T], token: str, **options: Any) -> T:
        response, body = await request(
            self._http, method, self._base + path, headers=_bearer(token), **options
        )
        status = parse(body, _Status)
        if status is None or status.code != 0:
            raise self._failed(response, status, token)
        if (result := parse(body, shape)) is None:
            raise Failed(Unknown("Feishu reported success without the result"))
        return result

    def _failed(self, response: httpx.Response, status: _Status | None, token: str) -> Failed:
        if status is None:
            return Failed(classify(response, None, scope="account"), response.status_code)
        said = redact(f"code {status.code}: {status.msg}", self._settings.app_secret, token)
        if status.code in STALE_TOKEN:
            self._token.discard(token)
            return Failed(NotSent(said))
        return Failed(_outcome(response, status.code, said), response.status_code, str(status.code))

    async def aclose(self) -> None:
        await self._http.aclose()


def _bearer(token: str) -> dict[str, str]:
    return {"authorization": f"Bearer {token}"} if token else {}


def _outcome(response: httpx.Response, code: int, said: str) -> Failure:
    """The code decides: a refusal may come with 200, and a rate limit with 400."""
    if code in (APP_RATE_LIMIT, CHAT_RATE_LIMIT) or response.status_code == 429:
        reset = response.headers.get("x-ogw-ratelimit-reset", "")
        stated_s = float(reset) if re.fullmatch(r"\d+(\.\d+)?", reset) else retry_after(response)
        scope: Literal["chat", "account"] = "chat" if code == CHAT_RATE_LIMIT else "account"
        return Throttled(stated_s or UNSTATED_WAIT_S, scope)
    if response.status_code >= 500 or code in (STILL_SENDING, *INTERNAL_ERRORS):
        return Unknown(said)
    if code in _REASONS:
        # The words of a card error quote the card.
        return Refused(f"code {code}" if _REASONS[code] == "markup" else said, _REASONS[code])
    return Refused(said)
