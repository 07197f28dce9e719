"""What every agent behind HTTP shares: its address, its key, and what each failure means."""

import json
import re
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import aclosing, asynccontextmanager, contextmanager, suppress
from functools import lru_cache
from typing import Annotated, Any

import httpx
from pydantic import AfterValidator, SecretStr, StringConstraints

from postgate.adapters.agents.sse import Event, Merge, read_events
from postgate.adapters.http import NEVER_SENT, Http, read_body
from postgate.domain.agent import AgentFailed, AgentInterrupted, BadGateway
from postgate.domain.errors import Misconfigured, PostgateError, Unreachable
from postgate.domain.policy import AgentSettings
from postgate.domain.text import storable

CHECK_TIMEOUT_S = 10.0
MAX_CAUSE_CHARS = 400
MAX_WAIT_S = 24 * 3600.0
# Shorter values are placeholders such as "x" or "none", and masking them would garble the cause.
MIN_SECRET_CHARS = 6


def _web_address(text: str) -> str:
    try:
        url = httpx.URL(text.strip())
    except httpx.InvalidURL:
        url = httpx.URL()
    if url.scheme not in ("http", "https") or not url.host or not 0 <= (url.port or 0) < 65536:
        raise ValueError("must be an http:// or https:// address")
    if url.userinfo:
        raise ValueError("must not hold a user name or password; use api_key or headers")
    return str(url)


def _header_value(secret: SecretStr) -> SecretStr:
    value = secret.get_secret_value().strip()
    if not (value.isascii() and value.isprintable()):
        raise ValueError("must be one line of ASCII text")
    return SecretStr(value)


WebAddress = Annotated[str, AfterValidator(_web_address)]
HeaderName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_.-]+$", to_lower=True)]
HeaderValue = Annotated[SecretStr, AfterValidator(_header_value)]


class RemoteSettings(AgentSettings):
    base_url: WebAddress
    api_key: HeaderValue | None = None  # sent as a bearer token
    headers: Mapping[HeaderName, HeaderValue] = {}


class Refused(AgentFailed):
    """An HTTP status that asking again would not change."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class Remote:
    """Makes each call once, and raises Unreachable, AgentInterrupted or Refused.

    A `path` is appended to `base_url`; "" is `base_url` itself. A whole URL is used as it is,
    and gets the key too. Options are those of `Http.stream`; `timeout_s` defaults to `silence_s`.

    Unreachable speaks of that one call. An adapter whose earlier call started work must
    store a checkpoint before it lets a later Unreachable through.
    """

    def __init__(self, settings: RemoteSettings) -> None:
        self._settings = settings
        self.address = settings.base_url.partition("?")[0]  # safe to show
        headers = {name: value.get_secret_value() for name, value in settings.headers.items()}
        if settings.api_key:
            headers.setdefault("authorization", f"Bearer {settings.api_key.get_secret_value()}")
        self._http = Http(headers)
        # The last word, because a server quotes a token without its "Bearer".
        secrets = {value.rpartition(" ")[2] for value in headers.values()}
        self._secrets = sorted((s for s in secrets if len(s) >= MIN_SECRET_CHARS), key=len)[::-1]

    async def call(self, method: str, path: str = "", **options: Any) -> dict[str, Any]:
        """Return the JSON object that the agent answers with."""
        async with self.open(method, path, **options) as response:
            body = await read_body(response)
        try:
            return Event("", body.decode(errors="replace") or "{}").json()
        except AgentInterrupted:
            raise AgentFailed(f"{self.address} did not answer with a JSON object") from None

    @asynccontextmanager
    async def stream(
        self, method: str, path: str = "", *, merge: Merge = iter, **options: Any
    ) -> AsyncIterator[AsyncIterator[Event]]:
        """Yield the reply's events. A plain JSON reply is one event."""
        async with (
            self.open(method, path, **options) as response,
            aclosing(read_events(response, merge)) as events,
        ):
            if response.headers.get("content-type", "").startswith("text/html"):
                raise AgentFailed(f"{self.address} answered with a web page; check base_url")
            yield events

    @asynccontextmanager
    async def open(
        self, method: str, path: str = "", **options: Any
    ) -> AsyncIterator[httpx.Response]:
        """Yield a successful response, with its body unread."""
        options.setdefault("timeout_s", self._settings.silence_s)
        url = _locate(self._settings.base_url, path)
        try:
            async with self._http.stream(method, url, **options) as response:
                if not response.is_success:
                    raise await self._failure(response)
                yield response
        except NEVER_SENT as error:
            raise Unreachable(f"{self.address}: {error}") from None
        except httpx.TransportError as error:
            raise AgentInterrupted(f"{self.address}: {error}") from None

    def cause(self, error: Any) -> str:
        """An agent's account of a failure, as text or JSON, made short and free of our secrets."""
        while isinstance(error, dict) and (
            inner := error.get("error") or error.get("message") or error.get("detail")
        ):
            error = inner
        text = error if isinstance(error, str) else json.dumps(error, ensure_ascii=False)
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return storable(" ".join(text[:MAX_CAUSE_CHARS].split()))

    async def aclose(self) -> None:
        await self._http.aclose()

    async def _failure(self, response: httpx.Response) -> PostgateError:
        status, text = response.status_code, ""
        with suppress(httpx.TransportError):  # the status has decided already
            text = (await read_body(response)).decode(errors="replace")
        message = f"{self.address} answered HTTP {status}"
        if cause := self._explain(response, text):
            message += f": {cause}"
        if status == 503 or (status == 429 and "insufficient_quota" not in text):
            return Unreachable(message, _retry_after_s(response))
        if status in (502, 504):
            return BadGateway(message)
        if status >= 500:
            return AgentInterrupted(message)
        return Refused(f"{message} (check api_key)" if status == 401 else message, status)

    def _explain(self, response: httpx.Response, text: str) -> str:
        if location := response.headers.get("location"):
            return self.cause(f"moved to {location.partition('?')[0]}")
        if text.lstrip().startswith("<"):
            return response.reason_phrase
        try:
            return self.cause(Event("", text).json())
        except AgentInterrupted:
            return self.cause(text)


@contextmanager
def checking() -> Iterator[None]:
    """Inside `Agent.check`, a refusal means a wrong setting and a broken call means "down"."""
    try:
        yield
    except AgentFailed as error:
        raise Misconfigured(str(error)) from None
    except AgentInterrupted as error:
        raise Unreachable(str(error)) from None


@lru_cache(maxsize=256)  # parsing a URL is a large part of a call's cost
def _locate(base_url: str, path: str) -> httpx.URL:
    if path.startswith(("http://", "https://")):
        return httpx.URL(path)
    base, mark, query = base_url.partition("?")
    return httpx.URL(f"{base.rstrip('/')}{path}{mark}{query}" if path else base_url)


def _retry_after_s(response: httpx.Response) -> float:
    seconds = response.headers.get("retry-after", "")
    return min(float(seconds), MAX_WAIT_S) if re.fullmatch(r"\d+(\.\d+)?", seconds) else 0.0
