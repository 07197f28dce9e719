"""A loopback HTTP platform that tells its bot what happens by webhook."""

import asyncio
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

import aiohttp
from aiohttp import web
from yarl import URL


class ApiError(Exception):
    def __init__(self, status, body):
        self.status, self.body = status, body


class Delivery(NamedTuple):
    url: str
    headers: dict
    body: bytes
    tries: int


@dataclass
class Posted:
    """A message of the bot, as the person's client shows it."""

    id: str
    text: str = ""
    buttons: dict = field(default_factory=dict)  # label: what a press returns
    file: tuple | None = None  # name, media type, bytes
    request: dict = field(default_factory=dict)


def units(text):
    return len(text.encode("utf-16-le")) // 2


class HookedSimulator:
    """Subclasses give `routes`, and `authorise`, which raises ApiError."""

    def __init__(self, hook_url=""):
        self.hook_url = hook_url
        self.posted = defaultdict(list)  # by chat
        self.files = {}  # id: name, media type, bytes
        self.deliveries = []
        self._queue = asyncio.Queue()

    async def __aenter__(self):
        app = web.Application(middlewares=[self._guard], client_max_size=2**27)
        app.add_routes(self.routes())
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = self.public_url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        self._client = aiohttp.ClientSession()
        self._courier = asyncio.create_task(self._deliver_in_order())
        return self

    async def __aexit__(self, *error):
        self._courier.cancel()
        await asyncio.wait([self._courier])
        await self._client.close()
        await self._runner.cleanup()

    @web.middleware
    async def _guard(self, request, handler):
        self.public_url = f"http://{request.host}"  # a proxy's, if there is one
        try:
            await self.authorise(request)
            reply = await handler(request)
        except ApiError as error:
            return web.json_response(error.body, status=error.status)
        return web.json_response(reply) if isinstance(reply, dict) else reply

    def deliver(self, delivery):
        self.deliveries.append(delivery)
        if delivery.url:
            self._queue.put_nowait(delivery)
        return delivery

    async def settled(self):
        """Wait until every webhook has been taken or given up."""
        await self._queue.join()

    async def _deliver_in_order(self):
        while True:
            delivery = await self._queue.get()
            for attempt in range(delivery.tries):
                await asyncio.sleep(min(attempt * 0.02, 1))
                if await self._is_taken(delivery):
                    break
            self._queue.task_done()

    async def _is_taken(self, delivery):
        url = URL(delivery.url, encoded=True)
        with suppress(aiohttp.ClientError, TimeoutError):
            async with self._client.post(url, data=delivery.body, headers=delivery.headers) as r:
                return r.status < 300
        return False
