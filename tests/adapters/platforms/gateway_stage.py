"""A whole gateway, its HTTP server included, with a channel on each of some platforms."""

import socket
from contextlib import AsyncExitStack

import anyio
import pytest

from postgate.adapters.web.server import serve_http
from postgate.projections import verdict
from postgate.settings import parse_settings
from postgate.testing.conformance import Chat
from postgate.testing.conformance.stage import as_read
from tests.harnesses.discovery import harnesses_of
from tests.stage import until

CHAT = Chat(1)
PATIENCE_S = 60


async def eventually(probe, expected):
    """Wait for an async probe to return this, and show the difference if it never does."""
    deadline = anyio.current_time() + PATIENCE_S
    while (seen := await probe()) != expected and anyio.current_time() < deadline:
        await anyio.sleep(0.2)
    assert seen == expected, f"saw {seen}, not {expected}"


class Platforms(dict):
    """Started harnesses by platform. Each channel is named after its platform."""

    def __init__(self, stage, stack):
        self._stage, self._stack = stage, stack
        # Held until the gateway listens, so that no simulator is given the same port.
        self._reserved = stack.enter_context(socket.socket())
        self._reserved.bind(("127.0.0.1", 0))
        self._port = self._reserved.getsockname()[1]

    async def add(self, name, kind=None):
        harness = (kind or harnesses_of(name)[0])(f"http://127.0.0.1:{self._port}/hooks/{name}")
        self[name] = await self._stack.enter_async_context(harness)
        return harness

    async def serve(self, agent=None, **overrides):
        """Start the gateway, with more settings for the channels that are named."""
        channels = {
            name: harness.settings() | overrides.get(name, {}) for name, harness in self.items()
        }
        http = {"port": self._port, "token": "a-token-for-this-test-only"}
        settings = {"agent": agent, "channels": channels, "http": http}
        parsed = parse_settings(self._stage.settings(**settings))
        self.gateway = await self._stage.start(ready=False, **settings)
        self._stack.push_async_callback(self._stage.crash_at_once, self.gateway)
        self._reserved.close()
        await self._stack.enter_async_context(serve_http(parsed, self.gateway))

    async def start(self, name, kind=None, agent=None, **channel):
        """A ready gateway with this one channel, unpaced. Returns the harness."""
        harness = await self.add(name, kind)
        await self.serve(agent, **{name: {"pacing": False, **channel}})
        await self.ready()
        return harness

    async def ready(self, but=()):
        async def not_receiving():
            problems = self.gateway.problems()
            return [each for each in problems if each.split()[1].rstrip(":") not in but]

        await eventually(not_receiving, [])

    async def pass_time(self, seconds):
        """Returns once the gateway has noticed, as it reads the database's clock now and then."""
        clock = self.gateway.log.database.clock
        later = clock.now() + seconds
        self._stage.pass_time(seconds)
        await until(lambda: clock.now() >= later)

    async def read(self, name):
        return [as_read(text) for text in await self[name].texts(CHAT)]

    async def shows(self, name, *texts):
        await eventually(lambda: self.read(name), list(texts))

    async def audit(self, id):
        return await verdict.delivered(self.gateway.log.database, None, id)


@pytest.fixture
async def platforms(stage):
    async with AsyncExitStack() as stack:
        yield Platforms(stage, stack)
