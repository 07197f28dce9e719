"""A loopback HTTP proxy that loses, fails and delays the requests that a test picks."""

import asyncio
import math
import random
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import aiohttp
from aiohttp import web
from yarl import URL

from tests.peers import free_port

HOP_HEADERS = {"connection", "content-length", "host", "keep-alive", "transfer-encoding"}


class Request(NamedTuple):
    method: str
    path: str  # decoded, without the query
    query: dict[str, str]
    body: bytes


class Reply(NamedTuple):
    status: int
    body: bytes = b""
    headers: dict[str, str] | None = None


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


def deliver_late(seconds):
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

    def __init__(self, upstream, seed=0):
        self._upstream = upstream.rstrip("/")
        self._random = random.Random(seed)
        self._port = free_port()
        self._rules = []
        self._late = set()
        self.url = f"http://127.0.0.1:{self._port}"
        self.requests = []

    async def __aenter__(self):
        self._client = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, force_close=True),
            timeout=aiohttp.ClientTimeout(),
            auto_decompress=False,
            skip_auto_headers=("Accept-Encoding", "Content-Type"),
        )
        self._server = web.Server(self._handle, handler_cancellation=True, access_log=None)
        await self.accept()
        return self

    async def __aexit__(self, *_):
        self.refuse()
        for task in self._late:
            task.cancel()
        await asyncio.gather(*self._late, return_exceptions=True)
        await self._server.shutdown(1)
        await self._client.close()

    def inject(self, *faults, when=lambda request: True, times=None, chance=1.0):
        """Give matching requests one of the faults: once, or without end if `chance` is below 1."""
        default_times = 1 if chance == 1 else math.inf
        rule = Rule(faults, when, default_times if times is None else times, chance)
        self._rules.append(rule)
        return rule

    def heal(self):
        self._rules.clear()

    def refuse(self):
        """Cut all connections, and refuse new ones until `accept`."""
        self._listener.close()
        for connection in self._server.connections:
            if connection.transport:
                connection.transport.abort()

    async def accept(self):
        loop = asyncio.get_running_loop()
        self._listener = await loop.create_server(self._server, "127.0.0.1", self._port)

    async def refuse_for(self, seconds):
        self.refuse()
        await asyncio.sleep(seconds)
        await self.accept()

    async def settled(self):
        """Wait until the server has answered every request that is delivered late."""
        await asyncio.gather(*self._late)

    def _fault_for(self, request):
        for rule in self._rules:
            due = len(rule.hits) < rule.times and rule.when(request)
            if due and self._random.random() < rule.chance:
                rule.hits.append(request)
                return self._random.choice(rule.faults)
        return Fault(forward=True, reply=lambda reply: reply)

    async def _handle(self, incoming):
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
        if reply == "hang":
            await asyncio.Future()
        if reply == "drop":
            if incoming.transport:
                incoming.transport.abort()
            return web.Response()
        return web.Response(status=reply.status, body=reply.body, headers=reply.headers)

    async def _forward(self, incoming, body, after_s=0.0):
        """The server's reply, or None if it is down."""
        await asyncio.sleep(after_s)
        url = URL(self._upstream + incoming.raw_path, encoded=True)
        with suppress(aiohttp.ClientError):
            async with self._client.request(
                incoming.method,
                url,
                headers=_end_to_end(incoming.headers),
                data=body or None,
                allow_redirects=False,
            ) as response:
                return Reply(response.status, await response.read(), _end_to_end(response.headers))
        return None


def _end_to_end(headers):
    return {name: value for name, value in headers.items() if name.lower() not in HOP_HEADERS}
