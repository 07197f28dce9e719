"""Outgoing HTTP for adapters: httpx's models on aiohttp's connections.

httpx's own pool stalls with hundreds of requests in flight, and the ready-made aiohttp bridges
report a request that the server has read as never sent, which would duplicate messages.
"""

import asyncio
import random
import urllib.request
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, nullcontext
from functools import cache, cached_property, lru_cache
from typing import Any, TypedDict, Unpack

import aiohttp
import anyio
import httpx
import msgspec
from yarl import URL

from postgate.adapters.bodies import Body

# The only failures that prove that no byte of the request left.
NEVER_SENT = (httpx.ConnectError, httpx.ConnectTimeout)

CONNECT_TIMEOUT_S = 10.0
MAX_BODY_BYTES = 32 * 1024 * 1024
# Below the 5 s after which common servers close an idle connection. Reusing one just as it is
# closed would look like a lost reply.
KEEP_ALIVE_S = 4.0
UNBLOCKED_BYTES = 16 * 1024  # a socket takes this much at once, whatever the server does
FREE_READS, READS_PER_S = 4, 2500
SHORTEST_REST_S, LONGEST_REST_S = 0.025, 0.6

_timeout = lru_cache(maxsize=64)(aiohttp.ClientTimeout)


class _AsHttpxErrors:
    """Messages are our own: aiohttp's may quote the URL, which may hold a token."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error and (translated := _translated(error)):
            raise translated from None


as_httpx_errors = _AsHttpxErrors()


def _translated(error: BaseException) -> httpx.TransportError | None:
    match error:
        case aiohttp.ConnectionTimeoutError():
            return httpx.ConnectTimeout("timed out while connecting")
        case aiohttp.ClientConnectorError():
            cause = error.os_error.strerror or type(error).__name__
            return httpx.ConnectError(f"cannot connect to {error.host}:{error.port}: {cause}")
        case aiohttp.ClientHttpProxyError() | aiohttp.InvalidURL():
            return httpx.ConnectError(f"cannot connect: {type(error).__name__}")
        case TimeoutError():
            return httpx.ReadTimeout("timed out waiting for the reply")
        case aiohttp.ClientError() | OSError():
            return httpx.ReadError(f"the connection broke ({type(error).__name__})")
    return None


@cache
def proxy_for(scheme: str, host: str) -> str | None:
    return None if urllib.request.proxy_bypass(host) else urllib.request.getproxies().get(scheme)


class _Reply(httpx.AsyncByteStream):
    """Replies that trickle in share a budget of reads, so that a thousand models which stream at
    once are read a few tokens at a time, and leave the event loop free for everything else.
    """

    _trickling = 0

    def __init__(self, response: aiohttp.ClientResponse) -> None:
        self._response = response

    async def __aiter__(self) -> AsyncIterator[bytes]:
        reads = 0
        try:
            with as_httpx_errors:
                while chunk := await self._response.content.readany():
                    yield chunk
                    _Reply._trickling += (reads := reads + 1) == FREE_READS
                    if reads >= FREE_READS and len(chunk) < UNBLOCKED_BYTES:
                        await self._rest(min(_Reply._trickling / READS_PER_S, LONGEST_REST_S))
        finally:
            _Reply._trickling -= reads >= FREE_READS

    async def _rest(self, seconds: float) -> None:
        connection = self._response.connection
        if seconds >= SHORTEST_REST_S and connection and (transport := connection.transport):
            transport.pause_reading()
            try:
                await asyncio.sleep(seconds * random.uniform(0.5, 1))  # or they wake in herds
            finally:
                transport.resume_reading()

    async def aclose(self) -> None:
        self._response.release()


class Options(TypedDict, total=False):
    """Give at most one of `json`, `form` and `body`."""

    json: Any
    form: Mapping[str, Any] | None
    body: Body | None
    params: Mapping[str, str | int] | None
    headers: Mapping[str, str] | None


class Http:
    """Sends each request at most once, and follows no redirect.

    `timeout_s` bounds each silence of the server, not the whole reply. Sending a body may take
    twice as long. Failures are `httpx.TransportError`s whose text is safe to store.
    """

    def __init__(self, headers: Mapping[str, str] | None = None) -> None:
        self._headers = {"user-agent": "postgate", "accept-encoding": "identity", **(headers or {})}

    @asynccontextmanager
    async def stream(
        self, method: str, url: str | httpx.URL, *, timeout_s: float, **options: Unpack[Options]
    ) -> AsyncIterator[httpx.Response]:
        with as_httpx_errors:
            response, reply = await self._send(method, url, timeout_s, options)
        try:
            yield response
        finally:
            reply.release()

    async def fetch(
        self, method: str, url: str | httpx.URL, *, timeout_s: float, **options: Unpack[Options]
    ) -> tuple[httpx.Response, bytes]:
        """Like `stream`, with the whole body read."""
        with as_httpx_errors:
            response, reply = await self._send(method, url, timeout_s, options)
            try:
                if reply.content.is_eof():  # as most are, it is here already
                    _check_size(reply.content.total_bytes)
                    return response, reply.content.read_nowait()
                return response, await read_body(response)
            finally:
                reply.release()

    async def aclose(self) -> None:
        if "_session" in vars(self):
            await self._session.close()

    @cached_property
    def _session(self) -> aiohttp.ClientSession:
        session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=KEEP_ALIVE_S),
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,
        )
        # aiohttp would repeat a PUT or DELETE after a broken connection, and if the repeat then
        # failed to connect, a request that did leave would be reported as never sent.
        session._retry_connection = False
        return session

    async def _send(
        self, method: str, url: str | httpx.URL, timeout_s: float, options: Options
    ) -> tuple[httpx.Response, aiohttp.ClientResponse]:
        params, form = options.get("params"), options.get("form")
        if params is None and form is None:
            request, address, proxy = _plain_target(method, url)
        else:
            request, address, proxy = _target(httpx.Request(method, url, params=params, data=form))
        data, headers = _payload(request, options)
        # aiohttp's read timeout starts once the request is written, which may be never.
        unblocked = isinstance(data, bytes) and len(data) <= UNBLOCKED_BYTES
        with nullcontext() if unblocked else anyio.fail_after(CONNECT_TIMEOUT_S + 2 * timeout_s):
            reply = await self._session.request(
                method,
                address,
                headers={**self._headers, **headers, **(options.get("headers") or {})},
                data=data or None,
                skip_auto_headers=None if data else ("Content-Type",),
                allow_redirects=False,
                proxy=proxy,
                timeout=_timeout(connect=CONNECT_TIMEOUT_S, sock_read=timeout_s),
            )
        response = httpx.Response(
            reply.status, headers=reply.raw_headers, stream=_Reply(reply), request=request
        )
        return response, reply


def _target(request: httpx.Request) -> tuple[httpx.Request, URL, str | None]:
    url = request.url
    return request, URL(str(url), encoded=True), proxy_for(url.scheme, url.host)


@lru_cache(maxsize=1024)  # parsing a URL costs nearly as much as making the call
def _plain_target(method: str, url: str | httpx.URL) -> tuple[httpx.Request, URL, str | None]:
    return _target(httpx.Request(method, url))


def _payload(
    request: httpx.Request, options: Options
) -> tuple[bytes | AsyncIterator[bytes], dict[str, str]]:
    if (json := options.get("json")) is not None:
        return msgspec.json.encode(json), {"content-type": "application/json"}
    if body := options.get("body"):
        return body.chunks(), {"content-type": body.media_type, "content-length": str(body.size)}
    if request.content:
        return request.content, {"content-type": request.headers["content-type"]}
    return b"", {}


async def read_body(response: httpx.Response) -> bytes:
    body = bytearray()
    async for chunk in response.aiter_raw():
        body += chunk
        _check_size(len(body))
    return bytes(body)


def _check_size(size: int) -> None:
    if size > MAX_BODY_BYTES:
        raise httpx.ReadError(f"the reply is longer than {MAX_BODY_BYTES} bytes")
