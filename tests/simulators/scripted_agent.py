"""An HTTP agent that answers from a script, and ways to break off a turn."""

import json
from contextlib import asynccontextmanager

import anyio
from aiohttp import web

from postgate.testing import RecordingReply

CUT = object()  # among events: drop the connection
HANG = object()  # among events: say no more


class ScriptedAgent:
    """Each POST gets the next reply: a list of events, a JSON object or an HTTP status.

    Any other request gets `card`.
    """

    def __init__(self, *replies):
        self.replies = list(replies)
        self.card = {}
        self.bodies = []
        self.headers = []

    async def __aenter__(self):
        server = web.Server(self._handle, handler_cancellation=True)
        self._runner = web.ServerRunner(server, shutdown_timeout=0.01)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()

    async def _handle(self, request):
        self.headers.append(request.headers)
        if request.method != "POST":
            return web.json_response(self.card)
        self.bodies.append(await request.json())
        reply = self.replies.pop(0)
        if isinstance(reply, int):
            return web.Response(status=reply)
        if isinstance(reply, dict):
            return web.json_response(reply)
        response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        await response.prepare(request)
        for event in reply:
            if event is CUT:
                await anyio.sleep(0.1)  # or the client would drop what it has not read yet
                request.transport.close()
            elif event is HANG:
                await anyio.sleep_forever()
            elif isinstance(event, anyio.Event):
                await event.wait()
            else:
                data = event if isinstance(event, str) else json.dumps(event)
                await response.write(f"data: {data}\n\n".encode())
        return response


class Undecided(RecordingReply):
    """The person sees the prompt and takes their time."""

    async def approve(self, *arguments, **options):
        await super().approve(*arguments, **options)
        await anyio.sleep_forever()

    async def ask(self, *arguments, **options):
        await super().ask(*arguments, **options)
        await anyio.sleep_forever()


async def eventually(condition):
    with anyio.fail_after(30):
        while not condition():
            await anyio.sleep(0.005)


@asynccontextmanager
async def broken_off(agent, request, reply, *, stop=False):
    """Run a turn during the block. Then the gateway dies or, with `stop`, the person stops it."""
    async with anyio.create_task_group() as group:
        group.start_soon(agent.run, request, reply)
        yield
        reply.stopped = stop
        group.cancel_scope.cancel()
