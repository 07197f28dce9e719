"""The bot's one connection: its frames, and what each acknowledgement proves."""

import secrets
from collections.abc import Awaitable, Callable
from typing import Any

import anyio
from msgspec import Struct, field

from postgate.adapters.platforms.shared import calls
from postgate.adapters.platforms.shared.calls import Failed
from postgate.adapters.platforms.shared.handlers import handling
from postgate.adapters.platforms.shared.sockets import Socket
from postgate.adapters.platforms.wecom.settings import WeComSettings
from postgate.domain.errors import Misconfigured, Unreachable
from postgate.domain.outcomes import NotSent, Refused, Throttled, Unknown

PING_S = 30.0
ACK_S = 10.0
RATE_WINDOW_S = 60
BUSY, VERSION_CONFLICT, NOT_SUBSCRIBED = -1, 6000, 846609
RATE_LIMITS = (45009, 45033, 846607)
# The message that was replied to is unknown or too old, or the stream has run out.
CLOSED_TO_REPLIES = (846604, 846605, 846608)


class _Headers(Struct):
    req_id: str = ""


class Frame(Struct):
    cmd: str = ""
    headers: _Headers = field(default_factory=_Headers)
    body: dict[str, Any] | None = None
    errcode: int | None = None
    errmsg: str = ""


class _Waiter:
    def __init__(self) -> None:
        self.done = anyio.Event()
        self.ack: Frame | None = None


class Link:
    def __init__(self, socket: Socket, settings: WeComSettings) -> None:
        self._socket, self._settings = socket, settings
        self._waiters: dict[str, _Waiter] = {}
        self._closed = anyio.Event()

    @property
    def is_open(self) -> bool:
        return not self._closed.is_set()

    async def subscribe(self) -> None:
        """WeCom then ends the bot's other connection, if there is one."""
        body = {"bot_id": self._settings.bot_id, "secret": self._settings.secret.get_secret_value()}
        await self._send("aibot_subscribe", _new_id("aibot_subscribe"), body)
        ack = calls.parse(await self._socket.receive(ACK_S), Frame)
        if ack is None or ack.errcode is None:
            raise Unreachable("WeCom did not acknowledge the subscription")
        if ack.errcode in RATE_LIMITS:
            raise Unreachable("WeCom wants fewer subscriptions", RATE_WINDOW_S)
        if ack.errcode == BUSY:
            raise Unreachable(f"WeCom is not available: {self._said(ack)}")
        if ack.errcode:
            raise Misconfigured(f"WeCom does not accept bot_id and secret: {self._said(ack)}")

    async def run(self, on_message: Callable[[Frame], Awaitable[None]]) -> None:
        """Read until the connection fails, and raise why."""
        async with handling() as handlers:
            try:
                await handlers.start(self._keep_alive)
                while True:
                    frame = calls.parse(await self._socket.receive(), Frame) or Frame()
                    if frame.cmd == "aibot_msg_callback":
                        await handlers.start(on_message, frame)
                    elif _is_eviction(frame):
                        raise Unreachable("another process has connected as this bot")
                    elif not frame.cmd and (waiter := self._waiters.get(frame.headers.req_id)):
                        waiter.ack = frame
                        waiter.done.set()
            finally:
                self._close()

    async def call(self, cmd: str, body: Any = None, reply_to: str = "") -> dict[str, Any]:
        """Raises Failed. `reply_to` is a message's req_id, which its acknowledgement repeats."""
        req_id = reply_to or _new_id(cmd)
        if not self.is_open or req_id in self._waiters:
            raise Failed(NotSent("the connection to WeCom is closed or busy"))
        waiter = self._waiters[req_id] = _Waiter()
        try:
            await self._send(cmd, req_id, body)
            with anyio.move_on_after(ACK_S):
                await waiter.done.wait()
        except Unreachable as error:
            raise Failed(Unknown(str(error))) from None
        finally:
            del self._waiters[req_id]
            # A late acknowledgement would be taken for that of the next reply to this message.
            if waiter.ack is None or waiter.ack.errcode == NOT_SUBSCRIBED:
                self._close()
        if (ack := waiter.ack) is None or ack.errcode is None:
            raise Failed(Unknown("WeCom sent no acknowledgement"))
        if ack.errcode:
            raise Failed(_classify(ack.errcode, self._said(ack)))
        return ack.body or {}

    async def _keep_alive(self) -> None:
        while self.is_open:
            with anyio.move_on_after(PING_S):
                await self._closed.wait()
            try:
                await self.call("ping")
            except Failed:
                break
        raise Unreachable("WeCom has stopped answering on this connection")

    async def _send(self, cmd: str, req_id: str, body: Any) -> None:
        frame = {"cmd": cmd, "headers": {"req_id": req_id}}
        await self._socket.send_json(frame | {"body": body} if body else frame)

    def _close(self) -> None:
        self._closed.set()
        for waiter in self._waiters.values():
            waiter.done.set()

    def _said(self, ack: Frame) -> str:
        words = ack.errmsg.partition(", hint:")[0]
        return calls.redact(f"{ack.errcode} {words}", self._settings.secret)


def _new_id(cmd: str) -> str:
    return f"{cmd}_{secrets.token_hex(12)}"


def _is_eviction(frame: Frame) -> bool:
    match frame.body:
        case {"event": {"eventtype": "disconnected_event"}}:
            return True
    return False


def _classify(code: int, said: str) -> calls.Failure:
    if code in RATE_LIMITS:
        return Throttled(RATE_WINDOW_S)
    if code in (NOT_SUBSCRIBED, VERSION_CONFLICT):
        return NotSent(said)
    if code in CLOSED_TO_REPLIES:
        return Refused(said, "frozen")
    return Unknown(said) if code == BUSY else Refused(said)
