"""Calling DingTalk's two APIs, and what their replies prove."""

import re
from typing import Any, TypeVar

import httpx
from msgspec import Struct

from postgate.adapters.bodies import multipart
from postgate.adapters.http import Http
from postgate.adapters.platforms.dingtalk.settings import DingTalkSettings
from postgate.adapters.platforms.shared.calls import (
    UPLOAD_TIMEOUT_S,
    Failed,
    Failure,
    classify,
    parse,
    redact,
    request,
    retry_after,
)
from postgate.adapters.platforms.shared.tokens import AccessToken
from postgate.domain.outcomes import NotSent, Refused, Throttled, Unknown
from postgate.domain.platform import Upload

T = TypeVar("T")

NAME = "DingTalk"
NO_SUCH_CARD = "param.cardNotExist"
# DingTalk states no waits. Its limits by the second, and its limits on one chat by the minute:
QPS_WAIT_S = 2.0
CHAT_WAIT_S = 60.0
WEBHOOK_BLOCK_S = 600.0

# The old API's codes are numbers.
_STALE_TOKEN = ("InvalidAuthentication", "40014", "42001")
_APP_RATE_LIMIT = re.compile(r".*QpsLimit.*|Throttling.*|9000[268]|90018")
_CHAT_RATE_LIMIT = ("send.too.fast", "send.byToken.tooFast", "too.many.group", "too.many.people")
_WEBHOOK_RATE_LIMIT = ("130101", "410100")
_MAY_HAVE_WORKED = ("-1", "15")  # busy, and timed out behind the gateway


class _Status(Struct):
    code: str | int = ""
    message: str = ""
    errcode: int = 0
    errmsg: str = ""


class _Token(Struct, rename="camel"):
    access_token: str
    expire_in: float


class _Media(Struct):
    media_id: str


class Api:
    def __init__(self, settings: DingTalkSettings) -> None:
        self._settings = settings
        self._base = str(settings.api_base).rstrip("/")
        self._http = Http()
        self._token = AccessToken(self.issue_token)

    async def call(self, method: str, path: str, shape: type[T], json: Any) -> T:
        token = await self._token.get()
        headers = {"x-acs-dingtalk-access-token": token}
        return await self._call(method, self._base + path, shape, token, headers=headers, json=json)

    async def upload(self, kind: str, upload: Upload) -> str:
        token = await self._token.get()
        media = await self._call(
            "POST",
            f"{str(self._settings.old_api_base).rstrip('/')}/media/upload",
            _Media,
            token,
            params={"access_token": token, "type": kind},
            body=multipart({"type": kind}, "media", upload),
            timeout_s=UPLOAD_TIMEOUT_S,
        )
        return media.media_id

    async def post_to_session(self, url: str, json: Any) -> None:
        session = httpx.URL(url).params.get("session", "")
        reply = await self._call("POST", url, dict[str, Any], session, json=json)
        if "errcode" not in reply:
            raise Failed(Unknown("the session webhook's reply is not DingTalk's"))

    async def log_in(self, path: str, shape: type[T], json: Any) -> T:
        """A call that takes the app's credentials instead of a token."""
        return await self._call("POST", self._base + path, shape, "", json=json)

    async def issue_token(self) -> tuple[str, float]:
        secret = self._settings.client_secret.get_secret_value()
        credentials = {"appKey": self._settings.client_id, "appSecret": secret}
        token = await self.log_in("/v1.0/oauth2/accessToken", _Token, credentials)
        return token.access_token, token.expire_in

    async def _call(self, method: str, url: str, shape: type[T], token: str, **options: Any) -> T:
        response, body = await request(self._http, method, url, **options)
        status = parse(body, _Status) or _Status()
        code = str(status.errcode or status.code or "")
        if not code:
            if response.status_code == 200 and (result := parse(body, shape)) is not None:
                return result
            raise Failed(classify(response, None, scope="account"), response.status_code)
        words = f"{code}: {status.errmsg or status.message}"
        said = redact(words, self._settings.client_secret, token)
        if code in _STALE_TOKEN:
            self._token.discard(token)
            raise Failed(NotSent(said))
        raise Failed(_outcome(response, code, said), response.status_code, code)

    async def aclose(self) -> None:
        await self._http.aclose()


def _outcome(response: httpx.Response, code: str, said: str) -> Failure:
    """The code decides: a rate limit comes with 403 or 400, and the old API always says 200."""
    if _APP_RATE_LIMIT.fullmatch(code):
        return Throttled(retry_after(response) or QPS_WAIT_S, "account")
    if code in _CHAT_RATE_LIMIT:
        return Throttled(retry_after(response) or CHAT_WAIT_S)
    if code in _WEBHOOK_RATE_LIMIT:
        return Throttled(WEBHOOK_BLOCK_S)
    if code in _MAY_HAVE_WORKED:
        return Unknown(said)
    if code == NO_SUCH_CARD:
        return Refused(said, "gone")
    return Refused(said) if response.status_code == 200 else classify(response, said)
