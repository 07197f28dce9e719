"""WebSocket connections. Every failure is an Unreachable that quotes no address or header."""

from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager
from typing import Any

import aiohttp
import anyio
import httpx
import msgspec
from yarl import URL

from postgate.adapters.http import as_httpx_errors, proxy_for
from postgate.domain.errors import Unreachable

HANDSHAKE_TIMEOUT_S = 20.0
SEND_TIMEOUT_S = 20.0
CLOSE_TIMEOUT_S = 1.0
MAX_FRAME_BYTES = 16 * 1024 * 1024


class Closed(Unreachable):
    def __init__(self, code: int) -> None:
        super().__init__(f"the socket was closed with code {code}")
        self.code = code


class Rejected(Unreachable):
    """The server answered the handshake with something other than an upgrade."""

    def __init__(self, status: int, headers: Mapping[str, str]) -> None:
        super().__init__(f"the socket's handshake was answered with HTTP {status}")
        self.status = status
        self.headers = headers


class Socket:
    def __init__(self, socket: aiohttp.ClientWebSocketResponse) -> None:
        self._socket = socket

    async def receive(self, within_s: float | None = None) -> str | bytes:
        """The next text or binary frame. Pings are answered only while this is waiting."""
        with _failing("read"), anyio.fail_after(within_s):
            frame = await self._socket.receive()
        if isinstance(frame.data, str | bytes):
            return frame.data
        if isinstance(frame.data, aiohttp.WebSocketError):
            raise Closed(frame.data.code)
        raise Closed(self._socket.close_code or aiohttp.WSCloseCode.ABNORMAL_CLOSURE)

    async def send(self, data: str | bytes) -> None:
        with _failing("written to"), anyio.fail_after(SEND_TIMEOUT_S):
            if isinstance(data, str):
                await self._socket.send_str(data)
            else:
                await self._socket.send_bytes(data)

    async def send_json(self, value: Any) -> None:
        await self.send(msgspec.json.encode(value).decode())


@asynccontextmanager
async def connect(
    url: str,
    *,
    headers: Mapping[str, str] | None = None,
    protocols: Sequence[str] = (),
    ping_s: float | None = None,
    max_frame_bytes: int = MAX_FRAME_BYTES,
    close_code: int = 1000,
) -> AsyncIterator[Socket]:
    """With `ping_s`, a socket that answers no ping is Closed after 1.5 times that long."""
    address = _address(url)
    scheme = "https" if address.scheme in ("wss", "https") else "http"
    async with aiohttp.ClientSession(middlewares=[_upgrade_or_reject]) as session:
        with _failing("opened"), anyio.fail_after(HANDSHAKE_TIMEOUT_S):
            socket = await session.ws_connect(
                address,
                headers={"user-agent": "postgate", **(headers or {})},
                protocols=protocols,
                heartbeat=ping_s,
                max_msg_size=max_frame_bytes,
                proxy=proxy_for(scheme, address.host),
            )
        try:
            yield Socket(socket)
        finally:
            with anyio.move_on_after(CLOSE_TIMEOUT_S, shield=True):
                await socket.close(code=close_code)


def _address(url: str) -> URL:
    try:
        address = URL(url, encoded=True)
        if address.host and address.port:
            return address
    except ValueError:
        pass
    raise Unreachable("the socket's address is malformed")


async def _upgrade_or_reject(
    request: aiohttp.ClientRequest, handler: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """aiohttp would follow a redirect, with our headers."""
    response = await handler(request)
    if response.status != 101:
        response.close()
        raise Rejected(response.status, response.headers)
    return response


@contextmanager
def _failing(verb: str) -> Iterator[None]:
    try:
        with as_httpx_errors:
            yield
    except httpx.TransportError as error:
        raise Unreachable(f"the socket could not be {verb}: {error}") from None
