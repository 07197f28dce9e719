"""The HTTP side: tokens, rate limits, faults and files."""

import asyncio
import json
import math
import time
from collections import defaultdict, deque
from dataclasses import dataclass

from aiohttp import web

from tests.simulators.slack import blocks
from tests.simulators.slack.blocks import ApiError
from tests.simulators.slack.events import Events
from tests.simulators.slack.methods import BOT_USER

# Calls a minute, for each method, across the workspace.
_TIERS = {
    "chat.update": 50,
    "chat.delete": 50,
    "conversations.history": 50,
    "conversations.replies": 50,
    "users.conversations": 50,
    "files.delete": 50,
    "chat.postEphemeral": 100,
    "files.info": 100,
    "files.getUploadURLExternal": 100,
    "files.completeUploadExternal": 100,
}


@dataclass(frozen=True)
class Fault:
    """An `error` inside a 200, a 429 with `wait_s`, a bare `status`, or else a lost reply."""

    error: str = ""
    wait_s: int = 0
    status: int = 0
    applied: bool = False


class SlackSimulator(Events):
    app_token = "xapp-1-A0APP-1-5ec2e75ec2e7"

    def __init__(self, *, enforce_rates=False):
        super().__init__()
        self.token = "xoxb-1-2-5ec2e7b07b07"
        self.expired_tokens = set()
        self.enforce_rates = enforce_rates
        self.calls = []  # (method, parameters)
        self.redirect_files_to = None
        self._faults = defaultdict(deque)
        self._recent = defaultdict(deque)
        self._port = 0

    @property
    def url(self):
        return f"http://127.0.0.1:{self._port}"

    async def __aenter__(self):
        await self.come_back()
        return self

    async def __aexit__(self, *error):
        await self.go_down()

    async def come_back(self):
        self._web = web.Server(self._handle, handler_cancellation=True, access_log=None)
        loop = asyncio.get_running_loop()
        self._listener = await loop.create_server(self._web, "127.0.0.1", self._port)
        self._port = self._listener.sockets[0].getsockname()[1]

    async def go_down(self):
        self._listener.close()
        await self.break_connections()
        await self._web.shutdown(1)

    async def break_connections(self):
        self.go_deaf()
        for connection in self._web.connections:
            if connection.transport:
                connection.transport.abort()
        await asyncio.sleep(0.01)  # lets clients in this process see their connections close

    def fail(self, method, fault, times=1):
        """`method` may also be "upload"."""
        self._faults[method].extend([fault] * times)

    def rotate_token(self):
        self.expired_tokens.add(self.token)
        self.token = f"xoxe.xoxb-1-{len(self.expired_tokens)}-5ec2e7"

    def posted(self, chat):
        return [message for message in self.chats[chat].values() if message["user"] == BOT_USER]

    def texts(self, chat):
        return [blocks.visible_text(message) for message in self.posted(chat)]

    async def _handle(self, request):
        area, _, name = request.path.strip("/").partition("/")
        if area == "link":
            return await self.serve_socket(request)
        if area == "files-pri":
            return self._download(request, name)
        if area not in ("api", "upload"):
            return web.Response(status=404)
        method = name if area == "api" else area
        params = await (_parameters(request) if area == "api" else request.content.read())
        self.calls.append((method, params))
        fault = self._faults[method].popleft() if self._faults[method] else self._limit(method)
        if not fault or fault.applied:
            reply = self._call(request, name, params) if area == "api" else self._keep(name, params)
        return _failing(request, fault) if fault else reply

    def _limit(self, method):
        if not (self.enforce_rates and method in _TIERS):
            return None
        recent, now = self._recent[method], time.monotonic()
        while recent and recent[0] <= now - 60:
            recent.popleft()
        if len(recent) >= _TIERS[method]:
            return Fault(wait_s=math.ceil(recent[0] + 60 - now))
        recent.append(now)
        return None

    def _call(self, request, method, params):
        try:
            if "." not in method or not (handler := getattr(self, method.replace(".", "_"), None)):
                raise ApiError("unknown_method")
            self._authorise(request, method)
            reply = {"ok": True, **handler(params)}
        except ApiError as error:
            reply = {"ok": False, "error": error.code, **error.extra}
        except KeyError:
            reply = {"ok": False, "error": "invalid_arguments"}
        return web.json_response(reply, headers={"x-oauth-scopes": ",".join(sorted(self.scopes))})

    def _authorise(self, request, method):
        token = request.headers.get("authorization", "").removeprefix("Bearer ")
        if token in self.expired_tokens:
            raise ApiError("token_expired")
        if token not in (self.token, self.app_token):
            raise ApiError("invalid_auth" if token else "not_authed")
        if (token == self.app_token) != (method == "apps.connections.open"):
            raise ApiError("not_allowed_token_type")

    def _keep(self, id, data):
        if len(data) != self.files[id]["size"]:
            return web.Response(status=400)
        self.file_bytes[id] = data
        return web.Response(text=f"OK - {len(data)}")

    def _download(self, request, id):
        if self.redirect_files_to:
            return web.Response(status=302, headers={"location": self.redirect_files_to})
        if request.headers.get("authorization") != f"Bearer {self.token}":
            return web.Response(text="<html>Sign in</html>", content_type="text/html")
        return web.Response(body=self.file_bytes[id])


async def _parameters(request):
    if request.content_type != "application/json":
        return {**request.query, **await request.post()}
    if not request.path.startswith(("/api/chat.", "/api/auth.", "/api/apps.")):
        return {}  # methods that read ignore a JSON body
    fields = json.loads(await request.read() or "{}")
    return {k: v if isinstance(v, str) else json.dumps(v) for k, v in fields.items()}


def _failing(request, fault):
    if fault.wait_s:
        reply, headers = {"ok": False, "error": "ratelimited"}, {"Retry-After": str(fault.wait_s)}
        return web.json_response(reply, status=429, headers=headers)
    if fault.error:
        return web.json_response({"ok": False, "error": fault.error})
    if not fault.status:
        request.transport.abort()
    return web.Response(status=fault.status or 500, text="<html>Server Error</html>")
