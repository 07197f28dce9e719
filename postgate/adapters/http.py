"""Outgoing HTTP for adapters: httpx's models on aiohttp's connections.

httpx's own pool stalls with hundreds of requests in flight, and the ready-made aiohttp bridges
report a request that the server has read as never sent, which would duplicate messages.
"""

import urllib.request
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from functools import cache, cached_property
from typing import Any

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


@contextmanager
def as_httpx_errors() -> Iterator[None]:
    """Messages are our own: aiohttp's may quote the URL, which may hold a token."""
    try:
        yield
    except aiohttp.ConnectionTimeoutError:
        raise httpx.ConnectTimeout("timed out while connecting") from None
    except aiohttp.ClientConnectorError as error:
        cause = error.os_error.strerror or type(error).__name__
        raise httpx.ConnectError(f"cannot connect to {error.host}:{error.port}: {cause}") from None
    except (aiohttp.ClientHttpProxyError, aiohttp.InvalidURL) as error:
        raise httpx.ConnectError(f"cannot connect: {type(error).__name__}") from None
    except TimeoutError:
        raise httpx.ReadTimeout("timed out waiting for the reply") from None
    except (aiohttp.ClientError, OSError) as error:
        raise httpx.ReadError(f"the connection broke ({type(error).__name__})") from None


@cache
def proxy_for(scheme: str, host: str) -> str | None:
    return None if urllib.request.proxy_bypass(host) else urllib.request.getproxies().get(scheme)


class _Reply(httpx.AsyncByteStream):
    def __init__(self, response: aiohttp.ClientResponse) -> None:
        self._response = response

    async def __aiter__(self) -> AsyncIterator[bytes]:
        with as_httpx_errors():
            while chunk := await self._response.content.readany():
                yield chunk

    async def aclose(self) -> None:
        self._response.release()


class Transport(httpx.AsyncBaseTransport):
    """Sends each request at most once, and follows no redirect."""

    @cached_property
    def _session(self) -> aiohttp.ClientSession:
        session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=KEEP_ALIVE_S),
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,
            skip_auto_headers=("Accept-Encoding", "Content-Type"),
        )
        # aiohttp would repeat a PUT or DELETE after a broken connection, and if the repeat then
        # failed to connect, a request that did leave would be reported as never sent.
        session._retry_connection = False
        return session

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        url = request.url
        silence_s = request.extensions["timeout"]["read"]
        # aiohttp's read timeout starts once the request is written, which may be never.
        with as_httpx_errors(), anyio.fail_after(CONNECT_TIMEOUT_S + 2 * silence_s):
            response = await self._session.request(
                request.method,
                URL(str(url), encoded=True),
                headers=request.headers.multi_items(),
                data=request.extensions.get("chunks") or request.content or None,
                allow_redirects=False,
                proxy=proxy_for(url.scheme, url.host),
                timeout=aiohttp.ClientTimeout(connect=CONNECT_TIMEOUT_S, sock_read=silence_s),
            )
        return httpx.Response(
            response.status, headers=response.raw_headers, stream=_Reply(response), request=request
        )

    async def aclose(self) -> None:
        if "_session" in vars(self):
            await self._session.close()


class Http:
    """Calls the transport directly: httpx's client costs as much again, and logs every URL.

    Failures are `httpx.TransportError`s whose text is safe to store.
    """

    def __init__(self, headers: Mapping[str, str] | None = None) -> None:
        self._headers = {"user-agent": "postgate", **(headers or {})}
        self._transport = Transport()

    @asynccontextmanager
    async def stream(
        self,
        method: str,
        url: str | httpx.URL,
        *,
        timeout_s: float,
        json: Any = None,
        form: Mapping[str, Any] | None = None,
        body: Body | None = None,
        params: Mapping[str, str | int] | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> AsyncIterator[httpx.Response]:
        """Give at most one of `json`, `form` and `body`.

        `timeout_s` bounds each silence of the server, not the whole reply. Sending a body may take
        twice as long.
        """
        body_headers = {} if json is None else {"content-type": "application/json"}
        if body:
            body_headers = {"content-type": body.media_type, "content-length": str(body.size)}
        request = httpx.Request(
            method,
            url,
            params=params,
            headers={**self._headers, **body_headers, **(headers or {})},
            content=None if json is None else msgspec.json.encode(json),
            data=form,
            extensions={"timeout": {"read": timeout_s}, "chunks": body and body.chunks()},
        )
        response = await self._transport.handle_async_request(request)
        try:
            yield response
        finally:
            await response.aclose()

    async def fetch(
        self, method: str, url: str | httpx.URL, **options: Any
    ) -> tuple[httpx.Response, bytes]:
        """Like `stream`, with the whole body read."""
        async with self.stream(method, url, **options) as response:
            return response, await read_body(response)

    async def aclose(self) -> None:
        await self._transport.aclose()


async def read_body(response: httpx.Response) -> bytes:
    body = bytearray()
    async for chunk in response.aiter_raw():
        body += chunk
        if len(body) > MAX_BODY_BYTES:
            raise httpx.ReadError(f"the reply is longer than {MAX_BODY_BYTES} bytes")
    return bytes(body)
