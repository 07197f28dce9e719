"""A loopback HTTP and WebSocket proxy that loses, fails and delays what a test picks."""

import asyncio
import json
import math
import random
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Self

import aiohttp
from aiohttp import WSMsgType, web
from yarl import URL

HOP_HEADERS = ("connection", "content-length", "keep-alive", "transfer-encoding", "upgrade")
BROKEN = 1011  # a WebSocket's close code


class Request(NamedTuple):
    method: str
    path: str  # decoded, without the query
    query: dict[str, str]
    body: bytes


class Reply(NamedTuple):
    status: int
    body: bytes = b""
    headers: dict[str, str] | None = None

    @classmethod
    def json(cls, status: int, value: Any, headers: Mapping[str, str] | None = None) -> Self:
        headers = {"content-type": "application/json", **(headers or {})}
        return cls(status, json.dumps(value).encode(), headers)


@dataclass(frozen=True)
class Fault:
    """Whether the server gets the request, and what the caller gets."""

    forward: bool
    # drop: the connection is closed. hang: it stays silent. A function rewrites the real reply.
    reply: Literal["drop", "hang"] | Reply | Callable[[Reply], Reply]
    late_s: float = 0.0  # the server gets the request this long after the caller's failure


BAD_GATEWAY = Reply(502, b"<html>Bad Gateway</html>")
DROP_REQUEST = Fault(forward=False, reply="drop")
DROP_REPLY = Fault(forward=True, reply="drop")
FAIL_BEFORE = Fault(forward=False, reply=BAD_GATEWAY)
FAIL_AFTER = Fault(forward=True, reply=BAD_GATEWAY)
HANG = Fault(forward=False, reply="hang")


def deliver_late(seconds: float) -> Fault:
    return Fault(forward=True, reply="drop", late_s=seconds)


@dataclass
class Rule:
    faults: tuple[Fault, ...]
    when: Callable[[Request], bool]
    times: float
    chance: float
    hits: list[Request] = field(default_factory=list)


class Proxy:
    """Use as `async with Proxy(server_url) as proxy`, and point the client at `proxy.url`.

    Replies are read whole before they are passed on, so it suits long polls but not streams.
    """

    def __init__(self, upstream: str, seed: int = 0) -> None:
        self._upstream = upstream.rstrip("/")
        self._random = random.Random(seed)
        self._port = 0
        self._rules: list[Rule] = []
        self._late: set[asyncio.Task[Reply | None]] = set()
        self._silenced: set[web.RequestHandler] = set()
        self.requests: list[Request] = []

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self._port}"

    async def __aenter__(self) -> Self:
        self._client = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, force_close=True),
            timeout=aiohttp.ClientTimeout(),
            auto_decompress=False,
            skip_auto_headers=("Accept-Encoding", "Content-Type"),
        )
        self._server = web.Server(self._handle, handler_cancellation=True, access_log=None)
        await self.accept()
        return self

    async def __aexit__(self, *_: object) -> None:
        self.refuse()
        for task in self._late:
            task.cancel()
        await asyncio.gather(*self._late, return_exceptions=True)
        await self._server.shutdown(1)
        await self._client.close()

    def inject(
        self,
        *faults: Fault,
        when: Callable[[Request], bool] = lambda request: True,
        times: float | None = None,
        chance: float = 1.0,
    ) -> Rule:
        """Give matching requests one of the faults: once, or without end if `chance` is below 1."""
        default_times = 1 if chance == 1 else math.inf
        rule = Rule(faults, when, default_times if times is None else times, chance)
        self._rules.append(rule)
        return rule

    def heal(self) -> None:
        self._rules.clear()

    def silence(self) -> None:
        """The connections that are open now carry nothing more, and are not closed."""
        self._silenced = set(self._server.connections)

    def refuse(self) -> None:
        """Cut all connections, and refuse new ones until `accept`."""
        self._listener.close()
        for connection in self._server.connections:
            if connection.transport:
                connection.transport.abort()

    async def accept(self) -> None:
        self._listener: asyncio.Server = await asyncio.get_running_loop().create_server(
            self._server, "127.0.0.1", self._port, backlog=4096
        )
        self._port = self._listener.sockets[0].getsockname()[1]

    async def refuse_for(self, seconds: float) -> None:
        self.refuse()
        await asyncio.sleep(seconds)
        await self.accept()

    async def settled(self) -> None:
        """Wait until the server has answered every request that is delivered late."""
        await asyncio.gather(*self._late)

    def _fault_for(self, request: Request) -> Fault:
        for rule in self._rules:
            due = len(rule.hits) < rule.times and rule.when(request)
            if due and self._random.random() < rule.chance:
                rule.hits.append(request)
                return self._random.choice(rule.faults)
        return Fault(forward=True, reply=lambda reply: reply)

    async def _handle(self, incoming: web.BaseRequest) -> web.StreamResponse:
        if incoming.headers.get("upgrade", "").lower() == "websocket":
            return await self._tunnel(incoming)
        body = await incoming.content.read()
        request = Request(incoming.method, incoming.path, dict(incoming.query), body)
        self.requests.append(request)
        fault = self._fault_for(request)
        reply = fault.reply
        if fault.late_s:
            self._late.add(asyncio.create_task(self._forward(incoming, body, fault.late_s)))
        elif fault.forward:
            real = await self._forward(incoming, body)
            if callable(reply):
                reply = reply(real) if real else "drop"
        if reply == "hang" or incoming.protocol in self._silenced:
            await asyncio.Future()
        if isinstance(reply, Reply):
            return web.Response(status=reply.status, body=reply.body, headers=reply.headers)
        if incoming.transport:
            incoming.transport.abort()
        return web.Response()

    async def _forward(
        self, incoming: web.BaseRequest, body: bytes, after_s: float = 0.0
    ) -> Reply | None:
        """The server's reply, or None if it is down."""
        await asyncio.sleep(after_s)
        with suppress(aiohttp.ClientError):
            async with self._client.request(
                incoming.method,
                URL(self._upstream + incoming.raw_path, encoded=True),
                headers=_end_to_end(incoming.headers),
                data=body or None,
                allow_redirects=False,
            ) as response:
                return Reply(response.status, await response.read(), _end_to_end(response.headers))
        return None

    async def _tunnel(self, incoming: web.BaseRequest) -> web.StreamResponse:
        url = URL(self._upstream + incoming.raw_path, encoded=True)
        headers = _end_to_end(incoming.headers)
        try:
            server = await self._client.ws_connect(
                url, headers=headers, autoping=False, max_msg_size=0
            )
        except aiohttp.WSServerHandshakeError as error:
            return web.Response(status=error.status)
        client = web.WebSocketResponse(autoping=False, max_msg_size=0)
        try:
            await client.prepare(incoming)
            await asyncio.gather(
                self._relay(incoming, client, server), self._relay(incoming, server, client)
            )
        finally:
            await server.close(code=BROKEN)  # a server may end a session that is closed in order
        return client

    async def _relay(self, incoming: web.BaseRequest, source: Any, target: Any) -> None:
        with suppress(ConnectionError):
            async for frame in source:
                if incoming.protocol not in self._silenced and frame.type != WSMsgType.ERROR:
                    data = frame.data.encode() if frame.type == WSMsgType.TEXT else frame.data
                    await target.send_frame(bytes(data), frame.type)
        if incoming.protocol not in self._silenced:
            # 1006 stands for a broken connection, and may not be sent.
            code = source.close_code if source.close_code not in (None, 0, 1006) else BROKEN
            await target.close(code=code)


def _end_to_end(headers: Mapping[str, str]) -> dict[str, str]:
    return {
        name: value
        for name, value in headers.items()
        if name.lower() not in HOP_HEADERS and not name.lower().startswith("sec-websocket-")
    }
