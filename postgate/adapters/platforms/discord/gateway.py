"""The Gateway connection: identifying, resuming and heartbeats."""

import random
import sys
import time
from typing import Any

import anyio
from msgspec import Struct
from pydantic import SecretStr

from postgate.adapters.platforms.discord.api import APPLICATION, GATEWAY, Api
from postgate.adapters.platforms.discord.intake import MESSAGE_CONTENT, Event, Intake
from postgate.adapters.platforms.discord.interactions import Interactions
from postgate.adapters.platforms.discord.payloads import Application, GatewayInfo, StartLimit
from postgate.adapters.platforms.discord.position import Position
from postgate.adapters.platforms.discord.reading import LOOKUP_TIMEOUT_S, Reader
from postgate.adapters.platforms.shared.calls import parse
from postgate.adapters.platforms.shared.sockets import Closed, Socket, connect
from postgate.domain.errors import Misconfigured, Unreachable
from postgate.domain.platform import Inbox

DISPATCH, HEARTBEAT, IDENTIFY, RESUME, RECONNECT, INVALID_SESSION, ACK = 0, 1, 2, 6, 7, 9, 11
# Servers, their messages and direct messages.
INTENTS = 1 << 0 | 1 << 9 | 1 << 12

HELLO_TIMEOUT_S = 20.0
ACK_TIMEOUT_S = 15.0
IDENTIFY_INTERVAL_S = 5.0
# Discord resets the token of a bot that uses up its session starts.
RESERVED_STARTS = 20
# Closing with 1000 or 1001 would end the session, which the next process wants to resume.
KEEP_SESSION = 4000

_SESSION_OVER = (4003, 4007, 4009)
_FATAL = {
    4004: "Discord does not accept the bot token",
    4010: "Discord refused the connection's shard",
    4011: "the bot is in more servers than one Discord connection can serve",
    4012: "Discord no longer serves version 10 of its Gateway",
    4013: "Discord does not know the intents that postgate asks for",
    4014: "Discord does not grant the Message Content intent to this bot",
}


class _Hello(Struct):
    heartbeat_interval: float  # milliseconds


class _Greeting(Struct):
    d: _Hello


class _Frame(Struct):
    op: int
    d: Any = None
    s: int | None = None
    t: str | None = None


class Gateway:
    def __init__(
        self, api: Api, token: SecretStr, reader: Reader, interactions: Interactions
    ) -> None:
        self._api = api
        self._token = token
        self._reader = reader
        self._interactions = interactions
        self._intents = 0  # those that the application was last seen to be granted
        self._ended = ""  # a session that the cursor may still name
        self._unanswered_url = ""
        self._identified_at: float | None = None

    async def listen(self, inbox: Inbox) -> None:
        while True:
            try:
                await self._connect(inbox)
            except ExceptionGroup as group:
                raise group.exceptions[0] from None

    async def _connect(self, inbox: Inbox) -> None:
        """Returns when Discord asks for another connection."""
        position = Position.of(inbox.cursor)
        url = await self._prepare(position)
        self._unanswered_url = url
        async with connect(
            f"{url.rstrip('/')}/?v=10&encoding=json", close_code=KEEP_SESSION
        ) as socket:
            greeting = parse(await socket.receive(HELLO_TIMEOUT_S), _Greeting)
            if greeting is None:
                raise Unreachable("Discord's Gateway did not say hello")
            self._unanswered_url = ""
            await socket.send_json(self._opening(position))
            async with anyio.create_task_group() as tasks:
                intake = Intake(self._api, self._reader, self._interactions, inbox, position, tasks)
                pulse = _Pulse(socket, inbox, intake, greeting.d.heartbeat_interval / 1000)
                tasks.start_soon(intake.run)
                tasks.start_soon(pulse.run)
                try:
                    await self._receive(socket, intake, pulse, position)
                except Closed as closed:
                    if closed.code in _SESSION_OVER or closed.code in _FATAL:
                        self._ended = position.session
                    if closed.code in _FATAL:
                        raise Misconfigured(_FATAL[closed.code]) from None
                    raise
                tasks.cancel_scope.cancel()

    async def _prepare(self, position: Position) -> str:
        """Where to connect. The position keeps its session only if that can be resumed."""
        over = position.session in ("", self._ended)
        if over or position.intents != self._intents:
            application = await self._api.get(Application, APPLICATION, timeout_s=LOOKUP_TIMEOUT_S)
            self._intents = INTENTS | (MESSAGE_CONTENT if application.may_read_content else 0)
        if over or position.intents != self._intents:
            position.session, position.seq, position.intents = "", 0, self._intents
        if position.session and position.resume_url != self._unanswered_url:
            return position.resume_url
        gateway = await self._api.get(GatewayInfo, GATEWAY, timeout_s=LOOKUP_TIMEOUT_S)
        if not position.session:
            self._check_budget(gateway.session_start_limit)
        return gateway.url

    def _check_budget(self, limit: StartLimit) -> None:
        """Once half of the day's session starts are gone, the rest are spread over the day."""
        spare, reset_s = limit.remaining - RESERVED_STARTS, limit.reset_after / 1000
        wait_s = 0.0
        if spare <= 0:
            wait_s = max(reset_s, IDENTIFY_INTERVAL_S)
        elif limit.remaining < limit.total / 2 and self._identified_at is not None:
            wait_s = self._identified_at + reset_s / spare - time.monotonic()
        if wait_s > 0:
            raise Unreachable(
                f"only {limit.remaining} of the day's {limit.total} Discord session starts are "
                "left, and using them up would reset the bot token",
                wait_s,
            )

    def _opening(self, position: Position) -> dict[str, Any]:
        token = self._token.get_secret_value()
        if position.session:
            session = {"token": token, "session_id": position.session, "seq": position.seq}
            return {"op": RESUME, "d": session}
        self._identified_at = time.monotonic()
        client = {"os": sys.platform, "browser": "postgate", "device": "postgate"}
        return {
            "op": IDENTIFY,
            "d": {"token": token, "intents": position.intents, "properties": client},
        }

    async def _receive(
        self, socket: Socket, intake: Intake, pulse: "_Pulse", position: Position
    ) -> None:
        resuming = bool(position.session)
        while True:
            frame = parse(await socket.receive(), _Frame)
            if frame is None:
                continue
            if frame.op == DISPATCH and frame.s is not None:
                await intake.take(Event(frame.s, frame.t or "", frame.d))
                pulse.acknowledged()  # the acknowledgement itself may be behind a long replay
                if frame.t in ("READY", "RESUMED"):
                    pulse.start_reporting()
            elif frame.op == ACK:
                pulse.acknowledged()
            elif frame.op == HEARTBEAT:
                await pulse.beat()
            elif frame.op == RECONNECT or (frame.op == INVALID_SESSION and frame.d):
                if pulse.in_session:
                    return
                raise Unreachable("Discord asked for another connection before this one began")
            elif frame.op == INVALID_SESSION:
                self._ended = position.session
                if resuming:
                    return
                raise Unreachable("Discord ended or refused a session", IDENTIFY_INTERVAL_S)


class _Pulse:
    """Heartbeats, for a socket that may have gone silent without closing."""

    def __init__(self, socket: Socket, inbox: Inbox, intake: Intake, interval_s: float) -> None:
        self._socket = socket
        self._inbox = inbox
        self._intake = intake
        self._interval_s = interval_s
        self._timeout_s = min(interval_s, ACK_TIMEOUT_S)
        self._answered = True
        self.in_session = False

    async def run(self) -> None:
        await anyio.sleep(self._interval_s * random.random())
        while True:
            self._answered = False
            await self.beat()
            await anyio.sleep(self._timeout_s)
            if not self._answered:
                raise Unreachable("Discord's Gateway stopped answering heartbeats")
            await anyio.sleep(self._interval_s - self._timeout_s)

    async def beat(self) -> None:
        await self._socket.send_json({"op": HEARTBEAT, "d": self._intake.seq or None})

    def start_reporting(self) -> None:
        self.in_session = True
        self._report()

    def acknowledged(self) -> None:
        self._answered = True
        # During an outage the Gateway answers heartbeats without granting a session.
        if self.in_session:
            self._report()

    def _report(self) -> None:
        self._inbox.heard(self._interval_s + self._timeout_s)
