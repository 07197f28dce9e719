"""Receiving over the long connection."""

import logging
import time

import anyio
import httpx
from msgspec import Struct, field

from postgate.adapters.platforms.feishu.api import NAME, Api
from postgate.adapters.platforms.feishu.catch_up import Position, catch_up
from postgate.adapters.platforms.feishu.events import Events
from postgate.adapters.platforms.feishu.frames import Frame, Reassembly
from postgate.adapters.platforms.shared.calls import for_operator, parse
from postgate.adapters.platforms.shared.handlers import Handlers, handling
from postgate.adapters.platforms.shared.sockets import Socket, connect
from postgate.domain.platform import Inbox

log = logging.getLogger(__name__)

# Feishu's own interval is 120 s, for which a dead connection would go unnoticed.
MAX_PING_INTERVAL_S = 30.0
_DONE = b'{"code":200}'


class _Config(Struct, rename="pascal"):
    ping_interval: float = 0.0


class _Endpoint(Struct):
    url: str = field(name="URL")
    config: _Config | None = field(name="ClientConfig", default=None)


class _Reply(Struct):
    data: _Endpoint


async def endpoint(api: Api) -> _Endpoint:
    return (await api.log_in("/callback/ws/endpoint", _Reply, "AppID", "AppSecret")).data


class Connection:
    def __init__(self, api: Api, events: Events, inbox: Inbox) -> None:
        self._api = api
        self._events = events
        self._inbox = inbox
        self._position = Position.of(inbox)
        self._interval_s = MAX_PING_INTERVAL_S

    async def run(self) -> None:
        with for_operator(NAME):
            found = await endpoint(self._api)
        self._configure(found.config)
        service = httpx.URL(found.url).params.get("service_id", "")
        ping = Frame.ping(int(service) if service.isdecimal() else 0).encode()
        async with connect(found.url) as socket, handling() as handlers:
            pinging = anyio.CancelScope()
            await handlers.start(self._ping, socket, ping, pinging)
            try:
                # New events wait in the socket meanwhile, so that each chat stays in order.
                await catch_up(self._api, self._events, self._position, self._inbox)
                await self._read(socket, handlers)
            finally:
                pinging.cancel()

    async def _read(self, socket: Socket, handlers: Handlers) -> None:
        pieces = Reassembly()
        while True:
            self._inbox.heard(3 * self._interval_s)
            data = await socket.receive(2 * self._interval_s)
            if isinstance(data, bytes):
                await self._dispatch(data, pieces, socket, handlers)

    async def _ping(self, socket: Socket, ping: bytes, scope: anyio.CancelScope) -> None:
        with scope:
            while True:
                await socket.send(ping)
                await anyio.sleep(self._interval_s)

    async def _dispatch(
        self, data: bytes, pieces: Reassembly, socket: Socket, handlers: Handlers
    ) -> None:
        try:
            frame = Frame.decode(data)
            payload = pieces.add(frame)
        except ValueError:
            log.warning("skipping a frame that cannot be read")
            return
        if frame.headers.get("type") == "pong":
            self._configure(parse(frame.payload, _Config))
            await handlers.start(self._note_position)
        elif frame.is_data and payload is not None:
            await handlers.start(self._handle, socket, frame, payload)

    async def _handle(self, socket: Socket, frame: Frame, payload: bytes) -> None:
        await self._events.store(payload, self._inbox, self._position.after)
        await socket.send(Frame(frame.headers, _DONE, frame.others).encode())

    async def _note_position(self) -> None:
        if self._position.chats:
            self._position.heard_at = time.time()
            await self._inbox.store([], self._position.cursor())

    def _configure(self, config: _Config | None) -> None:
        if config and config.ping_interval > 0:
            self._interval_s = min(config.ping_interval, MAX_PING_INTERVAL_S)
