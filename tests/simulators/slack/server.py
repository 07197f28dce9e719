"""The HTTP side: tokens, rate limits and files."""

import asyncio
import json
import math
import time
from collections import defaultdict, deque

from aiohttp import web

from tests.simulators.slack import blocks
from tests.simulators.slack.blocks import ApiError
from tests.simulators.slack.events import Events
from tests.simulators.slack.methods import BOT_USER

TOKEN = "xoxb-1-2-5ec2e7b07b07"
APP_TOKEN = "xapp-1-A0APP-1-5ec2e75ec2e7"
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


class SlackSimulator(Events):
    def __init__(self, *, enforce_rates=False):
        super().__init__()
        self.token = TOKEN
        self.expired_tokens = set()
        self.enforce_rates = enforce_rates
        self.calls = []  # (method, parameters)
        self.redirect_files_to = None
        self._recent = defaultdict(deque)

    async def __aenter__(self):
        self._web = web.Server(self._handle, handler_cancellation=True, access_log=None)
        self._listener = await asyncio.get_running_loop().create_server(self._web, "127.0.0.1", 0)
        self.url = f"http://127.0.0.1:{self._listener.sockets[0].getsockname()[1]}"
        self.public_url = self.url
        return self

    async def __aexit__(self, *error):
        self._listener.close()
        for delivery in self.deliveries:
            delivery.cancel()
        await asyncio.gather(*self.deliveries, return_exceptions=True)
        for connection in self._web.connections:
            if connection.transport:
                connection.transport.abort()
        await self._web.shutdown(1)

    def rotate_token(self):
        self.expired_tokens.add(self.token)
        self.token = f"xoxe.xoxb-1-{len(self.expired_tokens)}-5ec2e7"

    def posted(self, chat):
        return [message for message in self.chats[chat].values() if message["user"] == BOT_USER]

    def texts(self, chat):
        return [blocks.visible_text(message) for message in self.posted(chat)]

    async def _handle(self, request):
        self.public_url = f"http://{request.host}"  # a proxy's, if there is one
        area, _, name = request.path.strip("/").partition("/")
        if area == "link":
            return await self.serve_socket(request)
        if area == "files-pri":
            return self._download(request, name)
        if area == "upload":
            return self._keep(name, await request.content.read())
        if area != "api":
            return web.Response(status=404)
        params = await _parameters(request)
        self.calls.append((name, params))
        if wait_s := self._wait_for(name):
            reply = {"ok": False, "error": "ratelimited"}
            return web.json_response(reply, status=429, headers={"Retry-After": str(wait_s)})
        return self._call(request, name, params)

    def _wait_for(self, method):
        if not (self.enforce_rates and method in _TIERS):
            return 0
        recent, now = self._recent[method], time.monotonic()
        while recent and recent[0] <= now - 60:
            recent.popleft()
        if len(recent) >= _TIERS[method]:
            return math.ceil(recent[0] + 60 - now)
        recent.append(now)
        return 0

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
        if token not in (self.token, APP_TOKEN):
            raise ApiError("invalid_auth" if token else "not_authed")
        if (token == APP_TOKEN) != (method == "apps.connections.open"):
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
