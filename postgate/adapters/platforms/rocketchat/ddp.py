"""The little of Meteor's DDP that one subscription needs."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any

import anyio
from msgspec import Struct, field
from pydantic import SecretStr

from postgate.adapters.platforms.shared import sockets
from postgate.adapters.platforms.shared.calls import parse, redact
from postgate.domain.errors import Misconfigured, Unreachable


class _Fields(Struct):
    args: list[Any] = []


class _Error(Struct):
    error: str | int = ""
    reason: str = ""


class _Frame(Struct):
    msg: str = ""
    id: str | None = None
    collection: str = ""
    fields: _Fields = field(default_factory=_Fields)
    error: _Error | None = None


@asynccontextmanager
async def subscribed(
    url: str, token: SecretStr, stream: str, event: str, ping_s: float
) -> AsyncIterator[Callable[[], Awaitable[list[Any]]]]:
    """Yields a function that waits for the arguments of the stream's next event."""
    async with sockets.connect(url, ping_s=ping_s) as socket:

        async def expect(kind: str) -> _Frame:
            while True:
                frame = parse(await socket.receive(), _Frame) or _Frame()
                if frame.msg == "ping":
                    await socket.send_json({"msg": "pong"} | ({"id": frame.id} if frame.id else {}))
                elif frame.error or frame.msg in ("failed", "nosub"):
                    error = frame.error or _Error(reason=frame.msg)
                    kind_of_failure = Misconfigured if error.error == 403 else Unreachable
                    said = redact(f"{error.error} {error.reason}".strip(), token)
                    raise kind_of_failure(f"Rocket.Chat turned the socket away: {said}")
                elif frame.msg == kind:
                    return frame

        async def receive() -> list[Any]:
            frame = await expect("changed")
            return frame.fields.args if frame.collection == stream else []

        login = {"method": "login", "params": [{"resume": token.get_secret_value()}]}
        with anyio.move_on_after(sockets.HANDSHAKE_TIMEOUT_S) as handshake:
            await socket.send_json({"msg": "connect", "version": "1", "support": ["1"]})
            await expect("connected")
            await socket.send_json({"msg": "method", "id": "1", **login})
            await expect("result")
            await socket.send_json(
                {"msg": "sub", "id": "2", "name": stream, "params": [event, False]}
            )
            await expect("ready")
        if handshake.cancelled_caught:
            raise Unreachable("Rocket.Chat did not confirm the subscription in time")
        yield receive
