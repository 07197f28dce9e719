"""Calling QQ's OpenAPI, and what its replies prove."""

from typing import Any, TypeVar

import httpx
from msgspec import Struct

from postgate.adapters.http import Http
from postgate.adapters.platforms.qq.settings import QQSettings
from postgate.adapters.platforms.shared import calls
from postgate.adapters.platforms.shared.bearer import read
from postgate.adapters.platforms.shared.calls import Failed
from postgate.adapters.platforms.shared.tokens import AccessToken
from postgate.domain.outcomes import NotSent, Refused, Throttled

T = TypeVar("T")

RATE_WINDOW_S = 60
# A repeated msg_seq, and a message that QQ holds for review.
TAKEN = ("40054005", "304023", "304024")
_BAD_TOKEN = (11241, 11242, 11243, 11244)
_RATE_LIMITS = (22009, 40034100)
_NO_MORE_REPLIES = (304103, 40034005, 40034024, 40034128)
_LINK_REFUSED = (304003, 40034028, 40054010)
_TRY_AGAIN = (304082, 304083, 40054016)
_TOKEN_RATE_LIMIT = 100001


class _Error(Struct):
    code: int = 0
    message: str = ""


class _Grant(_Error):
    access_token: str = ""
    expires_in: str | int = 0


class Api:
    """Calls raise Failed."""

    def __init__(self, settings: QQSettings) -> None:
        self._settings = settings
        self._base = str(settings.api_base).rstrip("/")
        self._http = Http({"x-union-appid": settings.app_id})
        self._token = AccessToken(self._issue)

    async def call(self, method: str, path: str, shape: type[T], **options: Any) -> T:
        token = await self._token.get()
        headers = {"authorization": f"QQBot {token}"}
        response, body = await calls.request(
            self._http, method, self._base + path, headers=headers, **options
        )
        error = calls.parse(body, _Error) or _Error()
        if response.is_success and not error.code:  # 201 and 202 carry an error
            return read(body, shape)
        if response.status_code == 401 or error.code in _BAD_TOKEN:
            self._token.discard(token)
        said = calls.redact(f"{error.code} {error.message}", token) if error.code else None
        raise Failed(_classify(response, error.code, said), response.status_code, str(error.code))

    async def _issue(self) -> tuple[str, float]:
        app, secret = self._settings.app_id, self._settings.secret
        form = {"appId": app, "clientSecret": secret.get_secret_value()}
        response, body = await calls.request(
            self._http, "POST", self._settings.token_url, json=form
        )
        grant = calls.parse(body, _Grant) or _Grant()
        if grant.access_token and str(grant.expires_in).isdecimal():
            return grant.access_token, float(grant.expires_in)
        said = calls.redact(f"{grant.code} {grant.message}", secret) if grant.code else None
        if grant.code == _TOKEN_RATE_LIMIT:
            raise Failed(Throttled(RATE_WINDOW_S, "account"))
        if said and response.is_success:  # wrong credentials are told with HTTP 200
            raise Failed(Refused(said))
        raise Failed(calls.classify(response, said), response.status_code)

    async def aclose(self) -> None:
        await self._http.aclose()


def _classify(response: httpx.Response, code: int, said: str | None) -> calls.Failure:
    if said is None:
        return calls.classify(response, None)
    # QQ sends some refusals with HTTP 500, so the code comes before the status.
    if code in _BAD_TOKEN or code in _TRY_AGAIN:
        return NotSent(said)
    if code in _RATE_LIMITS:
        return Throttled(RATE_WINDOW_S)
    if code in _NO_MORE_REPLIES:
        return Refused(said, "window")
    if code in _LINK_REFUSED:
        return Refused(f"{said}: QQ passes only links that are registered for the bot")
    return calls.classify(response, said)
