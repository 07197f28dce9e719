"""An OpenAI-compatible model server on loopback.

    async with Model(["Hel", Pause(0.1), "lo"]) as model:
        ...  # point an agent at model.base_url

A script is a list of actions, or an async function from the Call to such a list. Without one
the model echoes the last user message. `python -m tests.simulators.model [PORT]` serves that
echo from a process of its own, and prints its address.
"""

import asyncio
import json
import socket
import sys
import time
from collections import deque
from dataclasses import dataclass, field
from typing import Any

from aiohttp import web


@dataclass
class Pause:
    seconds: float


@dataclass
class Wait:
    event: Any  # an asyncio or anyio Event


@dataclass
class Tool:
    """A tool step, as Hermes reports it."""

    name: str
    label: str = ""


@dataclass
class Raw:
    """Bytes on the wire, as they are."""

    data: str | bytes


@dataclass
class Finish:
    """End with this reason. A script that just runs out ends with "stop"."""

    reason: str


@dataclass
class Http:
    """Answer with a plain reply in place of a stream. It must precede any output."""

    status: int
    body: Any = None
    headers: dict = field(default_factory=dict)


class End:
    """End the body in good order, without a finish reason or [DONE]."""


class Drop:
    """Break the connection."""


@dataclass
class Call:
    body: dict
    headers: Any
    at: float = field(default_factory=time.monotonic)
    disconnected_at: float | None = None  # when the client hung up early, by time.monotonic
    ended: asyncio.Event = field(default_factory=asyncio.Event)

    @property
    def disconnected(self):
        return self.disconnected_at is not None

    @property
    def text(self):
        """The last user message."""
        messages = self.body.get("messages") or self.body["input"]
        content = next((m["content"] for m in reversed(messages) if m.get("role") == "user"), "")
        return content if isinstance(content, str) else "".join(p.get("text", "") for p in content)


def frame(data, event=None):
    name = f"event: {event}\n" if event else ""
    return f"{name}data: {json.dumps(data)}\n\n"


def chunk(delta, finish_reason=None):
    return frame(
        {
            "id": "chatcmpl-1",
            "object": "chat.completion.chunk",
            "created": 1,
            "model": "tiny",
            "choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}],
        }
    )


def error_body(message, code=None, kind="invalid_request_error"):
    return {"error": {"message": message, "type": kind, "param": None, "code": code}}


class Model:
    """`calls` holds the latest `keep` requests (all by default), and `count` counts them all."""

    def __init__(self, script=None, *, api_key=None, models=("tiny",), port=0, keep=None):
        self.script = script
        self.api_key = api_key
        self.models = models  # None: no /models route
        self.owner = "organization"
        self.public_list = False  # True: /models needs no key, as at llama.cpp
        self.port = port
        self.calls = deque(maxlen=keep)
        self.count = 0
        self._queued = deque()
        self._runner = None

    @property
    def base_url(self):
        return f"http://127.0.0.1:{self.port}/v1"

    def next(self, *actions):
        """Script one coming call, ahead of `script`."""
        self._queued.append(actions)

    async def __aenter__(self):
        await self.start()
        return self

    async def __aexit__(self, *_):
        await self.stop()

    async def start(self):
        """Listen, on the same port as before."""
        app = web.Application(middlewares=[self._authorize], client_max_size=64 * 2**20)
        app.add_routes(self.routes())
        self._runner = web.AppRunner(
            app, access_log=None, handler_cancellation=True, shutdown_timeout=0.01
        )
        await self._runner.setup()
        listener = socket.create_server(("127.0.0.1", self.port))
        self.port = listener.getsockname()[1]
        await web.SockSite(self._runner, listener, backlog=4096).start()

    async def stop(self):
        """Stop listening, and break every open connection."""
        runner, self._runner = self._runner, None
        if runner:
            await runner.cleanup()

    def routes(self):
        return [web.post("/v1/chat/completions", self._chat), web.get("/v1/models", self._list)]

    async def receive(self, request):
        """Record the call, and return it with its actions."""
        call = Call(await request.json(), request.headers)
        self.calls.append(call)
        self.count += 1
        if self._queued:
            return call, self._queued.popleft()
        if self.script is None:
            return call, [call.text]
        if not callable(self.script):
            return call, self.script
        try:
            return call, await self.script(call)
        except asyncio.CancelledError:
            self.hung_up(call)
            raise

    def hung_up(self, call):
        if self._runner:  # otherwise it was this side that broke the connection
            call.disconnected_at = time.monotonic()
        call.ended.set()

    @web.middleware
    async def _authorize(self, request, handler):
        given = request.headers.get("authorization", "")
        public = self.public_list and request.path == "/v1/models"
        if self.api_key and given != f"Bearer {self.api_key}" and not public:
            message = f"Incorrect API key provided: {given.removeprefix('Bearer ')}"
            return web.json_response(error_body(message, "invalid_api_key"), status=401)
        return await handler(request)

    async def _list(self, request):
        if self.models is None:
            raise web.HTTPNotFound
        common = {"object": "model", "created": 1, "owned_by": self.owner}
        data = [{"id": name, **common} for name in self.models]
        return web.json_response({"object": "list", "data": data})

    async def _chat(self, request):
        body = await request.json()
        if not (body.get("model") and body.get("messages") and body.get("stream")):
            message = "model, messages and stream are required"
            return web.json_response(error_body(message), status=400)
        call, actions = await self.receive(request)
        wire = Wire(request)
        try:
            return await _play(actions, wire)
        except (asyncio.CancelledError, ConnectionError):
            self.hung_up(call)
            return wire.response
        finally:
            call.ended.set()


class Wire:
    """Frames with no wait between them leave in one write, which keeps load tests cheap."""

    def __init__(self, request):
        self.request = request
        self.response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        self._pending = []

    def add(self, data):
        self._pending.append(data.encode() if isinstance(data, str) else data)

    async def flush(self):
        if self._pending:
            await self.response.prepare(self.request)
            data, self._pending = b"".join(self._pending), []
            await self.response.write(data)

    async def end(self):
        await self.response.prepare(self.request)
        await self.response.write_eof(b"".join(self._pending))
        return self.response

    async def drop(self):
        await self.flush()
        self.request.transport.close()
        return self.response


def plain_reply(action):
    body = error_body(f"HTTP {action.status}") if action.body is None else action.body
    if isinstance(body, str):
        return web.Response(text=body, status=action.status, headers=action.headers)
    return web.json_response(body, status=action.status, headers=action.headers)


async def _play(actions, wire):
    reason = "stop"
    for number, action in enumerate(actions):
        match action:
            case str():
                wire.add(chunk({"content": action}))
            case Pause(seconds):
                await wire.flush()
                await asyncio.sleep(seconds)
            case Wait(event):
                await wire.flush()
                await event.wait()
            case Tool(name, label):
                step = {"tool": name, "toolCallId": f"call_{number}"}
                running = {**step, "emoji": "🔧", "label": label, "status": "running"}
                for data in (running, {**step, "status": "completed"}):
                    wire.add(frame(data, "hermes.tool.progress"))
            case Raw(data):
                wire.add(data)
            case Finish(reason):
                break
            case Http():
                return plain_reply(action)
            case End():
                return await wire.end()
            case Drop():
                return await wire.drop()
            case _:
                raise TypeError(f"not an action: {action!r}")
    wire.add(chunk({}, reason) + "data: [DONE]\n\n")
    return await wire.end()


async def _serve(port):
    async with Model(port=port, keep=0) as model:
        print(model.base_url, flush=True)
        await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(_serve(int(sys.argv[1]) if sys.argv[1:] else 0))
