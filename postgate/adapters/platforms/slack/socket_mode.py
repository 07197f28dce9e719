"""Receiving over Socket Mode."""

from typing import Any

import anyio
from msgspec import Struct
from pydantic import SecretStr

from postgate.adapters.platforms.shared import calls, sockets
from postgate.adapters.platforms.shared.handlers import handling
from postgate.adapters.platforms.slack.api import Api
from postgate.adapters.platforms.slack.intake import Intake
from postgate.domain.errors import Misconfigured, Unreachable
from postgate.domain.platform import Inbox
from postgate.tasks import background

HELLO_TIMEOUT_S = 20.0


class _Address(Struct):
    url: str


class _Frame(Struct):
    type: str = ""
    envelope_id: str = ""
    payload: Any = None
    reason: str = ""


async def address(api: Api, app_token: SecretStr, timeout_s: float) -> str:
    """It serves one connection, and is as secret as a token."""
    with calls.for_operator("Slack"):
        token = app_token.get_secret_value()
        reply = await api.call("apps.connections.open", _Address, token=token, timeout_s=timeout_s)
    return reply.url


async def serve(url: str, intake: Intake, inbox: Inbox, ping_s: float) -> None:
    """Returns when Slack asks for a new connection, as it does every few hours."""
    async with sockets.connect(url, ping_s=ping_s) as socket:
        if (first := _parsed(await socket.receive(HELLO_TIMEOUT_S))).type != "hello":
            _check_reason(first)
            raise Unreachable("Slack opened the socket without a hello")
        async with background() as tasks:
            tasks.start_soon(intake.follow, inbox)
            tasks.start_soon(_report_hearing, inbox, ping_s)
            await _receive(socket, intake, inbox)


async def _receive(socket: sockets.Socket, intake: Intake, inbox: Inbox) -> None:
    async def handle(frame: _Frame) -> None:
        reply = await intake.take(frame.payload, inbox)
        await socket.send_json(
            {"envelope_id": frame.envelope_id, **({"payload": reply} if reply else {})}
        )

    async with handling() as handlers:
        while (frame := _parsed(await socket.receive())).type != "disconnect":
            if frame.envelope_id:
                await handlers.start(handle, frame)
        _check_reason(frame)


async def _report_hearing(inbox: Inbox, ping_s: float) -> None:
    """An open socket is a live one: it fails by itself when a ping goes unanswered."""
    while True:
        inbox.heard(2 * ping_s)
        await anyio.sleep(ping_s)


def _parsed(data: str | bytes) -> _Frame:
    return calls.parse(data, _Frame) or _Frame()


def _check_reason(frame: _Frame) -> None:
    if frame.reason == "link_disabled":
        raise Misconfigured("Socket Mode is turned off in the Slack app's settings")
