"""Calling Discord's HTTP API, and what its replies prove."""

import time
from typing import Any, Literal, TypeVar
from urllib.parse import quote

import httpx
from msgspec import Struct, field

from postgate.adapters.http import Http
from postgate.adapters.platforms.discord.buckets import Buckets
from postgate.adapters.platforms.discord.payloads import is_id
from postgate.adapters.platforms.discord.settings import DiscordSettings
from postgate.adapters.platforms.shared.calls import Failed, classify, parse, redact, request
from postgate.domain.outcomes import NotSent, Refused, Throttled, Unknown

T = TypeVar("T")

MESSAGES = "/channels/{}/messages"
MESSAGE = "/channels/{}/messages/{}"
CHANNEL = "/channels/{}"
ROLES = "/guilds/{}/roles"
APPLICATION = "/applications/@me"
GATEWAY = "/gateway/bot"
PAGE_SIZE = 100

# Discord blocks a client that does not name itself in this form.
USER_AGENT = "DiscordBot (postgate, 1)"

UNKNOWN_MESSAGE = "10008"
CANNOT_REPLY = "160002"
# Slow mode, a channel's and a server's write rate, edits of old messages, a busy resource.
_WAITS = (20016, 20028, 20029, 30046, 40062)
_SENDING_SUSPENDED = 40004
_REASONS: dict[int, Literal["gone", "frozen"]] = {
    10008: "gone",
    50005: "frozen",  # someone else's message
    50083: "frozen",  # an archived thread, which a new message reopens
}


class _Error(Struct):
    message: str
    code: int = 0
    retry_after: float = 0.0
    everywhere: bool = field(default=False, name="global")


class Api:
    """Every failure is raised as Failed."""

    def __init__(self, settings: DiscordSettings) -> None:
        self._base = str(settings.api_base).rstrip("/")
        self._token = settings.token
        self._http = Http(
            {"authorization": f"Bot {settings.token.get_secret_value()}", "user-agent": USER_AGENT}
        )
        self._buckets = Buckets()
        self._barred_until = 0.0

    async def get(self, shape: type[T], path: str, *ids: str, **options: Any) -> T:
        return await self.call(shape, "GET", path, *ids, **options)

    async def call(self, shape: type[T], method: str, path: str, *ids: str, **options: Any) -> T:
        result = parse(await self.send(method, path, *ids, **options), shape)
        if result is None:
            raise Failed(Unknown("a reply that is not Discord's"))
        return result

    async def send(self, method: str, path: str, *ids: str, **options: Any) -> bytes:
        """`ids` fill the path. The first is the channel or server that buckets are kept for."""
        if not all(map(is_id, ids)):
            raise Failed(Refused("the id of a Discord channel, thread or message is a number"))
        route, resource = f"{method} {path}", ids[0] if ids else ""
        if (wait_s := self._barred_until - time.monotonic()) > 0:
            raise Failed(Throttled(wait_s, "account"))
        if wait_s := self._buckets.wait_s(route, resource):
            raise Failed(Throttled(wait_s))
        response, body = await request(
            self._http, method, self._base + path.format(*ids), **options
        )
        self._buckets.learn(route, resource, response.headers)
        if response.is_success:
            return body
        failed = self._failure(response, body)
        if isinstance(failed.outcome, Throttled) and failed.outcome.scope == "account":
            self._barred_until = time.monotonic() + failed.wait_s
        raise failed

    async def respond(self, path: str, owner: str, token: str, json: Any) -> None:
        """A call with an interaction's own token, to which the bot's limits do not apply."""
        url = self._base + path.format(owner, quote(token, safe=""))
        response, body = await request(self._http, "POST", url, json=json)
        if not response.is_success:
            raise self._failure(response, body, token)

    def _failure(self, response: httpx.Response, body: bytes, secret: str = "") -> Failed:
        status = response.status_code
        error = parse(body, _Error)
        if error is None:
            # A 429 that is not Discord's comes from Cloudflare, and bars the whole address.
            return Failed(classify(response, None, scope="account"), status)
        outcome = classify(
            httpx.Response(429, headers=response.headers) if error.code in _WAITS else response,
            redact(f"{error.message} ({error.code})", self._token, secret),
            wait_s=error.retry_after,
            scope="account" if error.everywhere else "chat",
        )
        if isinstance(outcome, Refused):
            outcome = (
                NotSent(outcome.detail)
                if error.code == _SENDING_SUSPENDED
                else Refused(outcome.detail, _REASONS.get(error.code, "permanent"))
            )
        return Failed(outcome, status, str(error.code))

    async def aclose(self) -> None:
        await self._http.aclose()
