"""The HTTP side: routes, credentials, rate buckets and interactions."""

import json
import math
import re
import time
from dataclasses import dataclass, field

from aiohttp import web

from tests.simulators.discord.gateway import Gateway
from tests.simulators.discord.messages import Messages, check_message, require_form
from tests.simulators.discord.world import APPLICATION, BOT, GUILD, TOKEN, ApiError, World, member

BUCKET_SIZE, BUCKET_S = 5, 5.0
GLOBAL_SIZE, GLOBAL_S = 50, 1.0
RESPONSE_DEADLINE_S = 3.0


@dataclass
class Call:
    method: str
    route: str
    ids: list
    query: dict
    origin: str
    body: object = None
    files: list = field(default_factory=list)
    status: int | None = None
    reply: object = None


@dataclass
class Interaction:
    id: str
    token: str
    is_press: bool
    at: float = field(default_factory=time.monotonic)
    answered: bool = False
    notes: list = field(default_factory=list)  # what only the person who acted is shown


class Server:
    def __init__(self, enforce_rates=False):
        self.enforce_rates = enforce_rates
        self.world = World()
        self.gateway = Gateway(self.world)
        self.messages = Messages(self.world, self.gateway)
        self.calls = []
        self.commands = []
        self.interactions = {}
        self.before_call = None  # may raise an ApiError, or be slow
        self._windows = {}

    def _routes(self):
        messages, message = "/channels/{a}/messages", "/channels/{a}/messages/{b}"
        return [
            ("GET", "/users/@me", lambda _: {**BOT, "mfa_enabled": False, "locale": "en-US"}),
            ("GET", "/users/@me/guilds", self._guilds),
            ("GET", "/applications/@me", self._application),
            ("GET", "/oauth2/applications/@me", self._application),
            ("GET", "/gateway/bot", self._gateway),
            ("GET", "/guilds/{a}/roles", lambda _: self.world.roles()),
            ("GET", "/guilds/{a}/members/{b}", lambda call: member(self.world.people[call.ids[1]])),
            ("GET", "/channels/{a}", lambda call: self.messages.channel(call).payload()),
            ("POST", "/channels/{a}/typing", self._typing),
            ("GET", messages, self.messages.history),
            ("POST", messages, self.messages.create),
            ("GET", message, self.messages.one),
            ("PATCH", message, self.messages.edit),
            ("DELETE", message, self.messages.delete),
            ("PUT", "/applications/{a}/commands", self._set_commands),
            ("POST", "/interactions/{a}/{token}/callback", self._respond),
            ("POST", "/webhooks/{a}/{token}", self._follow_up),
        ]

    async def __aenter__(self):
        app = web.Application(client_max_size=25 * 1024 * 1024)
        for method, route, act in self._routes():
            app.router.add_route(method, f"/api/v10{route}", self._handler(route, act))
        app.router.add_get("/{door:gateway|resume}/", self.gateway.serve)
        app.router.add_get("/attachments/{channel}/{id}/{name}", self._file)
        self._runner = web.AppRunner(
            app, access_log=None, handler_cancellation=True, shutdown_timeout=0.1
        )
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        self.api_base = f"{self.url}/api/v10"
        self.advertise(self.url)
        return self

    def advertise(self, url):
        """Where the bot is told to find the Gateway and files."""
        self.files_url = url
        self.gateway.url = f"ws{url.removeprefix('http')}/gateway"
        self.gateway.resume_url = f"ws{url.removeprefix('http')}/resume"

    async def __aexit__(self, *error):
        self.gateway.cut()
        await self._runner.cleanup()

    def _handler(self, route, act):
        async def handle(request):
            ids = list(request.match_info.values())
            call = Call(request.method, route, ids, dict(request.query), self.files_url)
            await _read_body(request, call)
            self.calls.append(call)
            headers = {}
            try:
                if "{token}" not in route:
                    self._admit(request, call, headers)
                if self.before_call:
                    await self.before_call(call)
                call.reply = json.loads(json.dumps(act(call)))
                call.status = 204 if call.reply is None else 200
            except ApiError as error:
                call.status, call.reply = error.status, error.body
                if wait_s := error.body.get("retry_after"):
                    headers |= {"Retry-After": str(math.ceil(wait_s)), "Via": "1.1 google"}
            if call.reply is None:
                return web.Response(status=204, headers=headers)
            body, headers["Content-Type"] = json.dumps(call.reply).encode(), "application/json"
            return web.Response(body=body, status=call.status, headers=headers)

        return handle

    def _admit(self, request, call, headers):
        if not re.match(r"DiscordBot \(.+ .+\)", request.headers.get("User-Agent", "")):
            raise ApiError(403, 40333, "internal network error")
        if request.headers.get("Authorization") != f"Bot {TOKEN}" or self.gateway.token_was_reset:
            raise ApiError(401, 0, "401: Unauthorized")
        if not self.enforce_rates:
            return
        left, reset_s = self._spend("global", GLOBAL_SIZE, GLOBAL_S)
        if left < 0:
            headers |= {"X-RateLimit-Global": "true", "X-RateLimit-Scope": "global"}
            raise rate_limited(reset_s, everywhere=True)
        bucket = f"{call.method}{call.route}".encode().hex()
        left, reset_s = self._spend((bucket, *call.ids[:1]), BUCKET_SIZE, BUCKET_S)
        headers |= {
            "X-RateLimit-Bucket": bucket,
            "X-RateLimit-Limit": str(BUCKET_SIZE),
            "X-RateLimit-Remaining": str(max(left, 0)),
            "X-RateLimit-Reset": f"{time.time() + reset_s:.3f}",
            "X-RateLimit-Reset-After": f"{reset_s:.3f}",
        }
        if left < 0:
            headers["X-RateLimit-Scope"] = "user"
            raise rate_limited(reset_s)

    def _spend(self, key, size, window_s):
        now = time.monotonic()
        left, ends = self._windows.get(key, (0, 0))
        if ends <= now:
            left, ends = size, now + window_s
        self._windows[key] = (left - 1, ends)
        return left - 1, math.ceil((ends - now) * 1000) / 1000

    async def _file(self, request):
        data = self.world.files.get(request.match_info["id"])
        if data is None or request.query.get("hm") != "signed":
            return web.Response(status=404, text="This content is no longer available.")
        assert "Authorization" not in request.headers, "the file host is not given the token"
        return web.Response(body=data)

    def _guilds(self, call):
        plain = {"icon": None, "banner": None, "owner": False, "features": []}
        permissions = str(self.world.permissions)
        return [{"id": GUILD, "name": "Workshop", "permissions": permissions, **plain}]

    def _application(self, call):
        flags = 1 << 19 if self.world.content_intent else 0
        counted = ("guild", "user_install", "user_authorization")
        return {
            "id": APPLICATION,
            "name": "Postbot",
            "icon": None,
            "description": "",
            "bot_public": False,
            "bot_require_code_grant": False,
            "owner": BOT,
            "verify_key": "00",
            "flags": flags,
            "flags_new": str(flags),
            "interactions_endpoint_url": self.world.interactions_url,
            "explicit_content_filter": 0,
            **{name: [] for name in ("redirect_uris", "eligible_oauth2_scopes")},
            **dict.fromkeys(["type", "team", "role_connections_verification_url"]),
            **{f"approximate_{name}_count": 1 for name in counted},
        }

    def _gateway(self, call):
        limit = {"total": 1000, "remaining": self.gateway.starts_left, "reset_after": 3_600_000}
        limit["max_concurrency"] = 1
        return {"url": self.gateway.url, "shards": 1, "session_start_limit": limit}

    def _typing(self, call):
        self.messages.channel(call)

    def _set_commands(self, call):
        for command in call.body:
            for each in (command, *command.get("options", [])):
                require_form(re.fullmatch(r"[a-z0-9_-]{1,32}", each["name"]))
                require_form(1 <= len(each["description"]) <= 100)
        given = {"application_id": APPLICATION, "version": "1", "type": 1}
        given["default_member_permissions"] = None
        self.commands = [{"id": self.world.new_id(), **given, **each} for each in call.body]
        return self.commands

    def _respond(self, call):
        interaction = self.interactions.get(call.ids[1])
        if interaction and interaction.answered:
            raise ApiError(400, 40060, "Interaction has already been acknowledged.")
        if not interaction or time.monotonic() > interaction.at + RESPONSE_DEADLINE_S:
            raise ApiError(404, 10062, "Unknown interaction")
        require_form(call.body["type"] in ((4, 5, 6, 7) if interaction.is_press else (4, 5)))
        if call.body["type"] == 4:
            self._note(interaction, call.body["data"])
        interaction.answered = True
        summary = {"id": interaction.id, "type": 3 if interaction.is_press else 2}
        return {"interaction": summary} if call.query.get("with_response") else None

    def _follow_up(self, call):
        interaction = self.interactions.get(call.ids[1])
        if not (interaction and interaction.answered and call.ids[0] == APPLICATION):
            raise ApiError(404, 10015, "Unknown Webhook")
        return self._note(interaction, call.body)

    def _note(self, interaction, body):
        check_message(body)
        assert body["flags"] & 64, "only ephemeral responses are simulated"
        interaction.notes.append(body["content"])
        return self.world.message(interaction.id, BOT, body["content"], flags=body["flags"])


def rate_limited(wait_s, everywhere=False, code=0):
    limit = {"retry_after": wait_s, "global": everywhere}
    return ApiError(429, code, "You are being rate limited.", **limit)


async def _read_body(request, call):
    if request.content_type == "application/json":
        call.body = await request.json()
    elif request.content_type == "multipart/form-data":
        form = await request.post()
        call.body = json.loads(form["payload_json"])
        for name, part in form.items():
            if re.fullmatch(r"files\[\d+\]", name):
                with part.file:
                    call.files.append((part.filename, part.content_type, part.file.read()))
