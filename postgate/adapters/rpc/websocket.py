"""The protocol at /api/ws, one frame a message. It runs no programs."""

from collections.abc import AsyncIterator

import anyio
from starlette.requests import HTTPConnection
from starlette.routing import WebSocketRoute
from starlette.websockets import WebSocket

from postgate.adapters.rpc.connection import converse
from postgate.adapters.web.site import site_of
from postgate.masking import masker
from postgate.tasks import background

GOING_AWAY = 1001


async def serve(socket: WebSocket) -> None:
    site = site_of(socket)
    caller = site.auth.require(_with_query_token(socket))
    await socket.accept()

    async def write(frame: bytes) -> None:
        await socket.send_text(frame.decode())

    async def until_closing(scope: anyio.CancelScope) -> None:
        await site.closing.wait()
        scope.cancel()

    async with background() as tasks:
        tasks.start_soon(until_closing, tasks.cancel_scope)
        mask = masker(site.settings.secrets())
        await converse(site.gateway, caller, _messages(socket), write, mask=mask)
    if site.closing.is_set():
        await socket.close(GOING_AWAY)


async def _messages(socket: WebSocket) -> AsyncIterator[bytes]:
    while (message := await socket.receive())["type"] == "websocket.receive":
        yield message.get("bytes") or (message.get("text") or "").encode()


def _with_query_token(socket: WebSocket) -> HTTPConnection:
    """Hermes's clients put the token in the address."""
    if not (token := socket.query_params.get("token")):
        return socket
    bearer = (b"authorization", f"Bearer {token}".encode())
    return HTTPConnection({**socket.scope, "headers": [*socket.scope["headers"], bearer]})


routes = [WebSocketRoute("/api/ws", serve)]
