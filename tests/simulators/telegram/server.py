"""The HTTP side: faults, flood waits, rate limits and outages."""

import asyncio
import json
import math
import random
import socket
import time
from collections import defaultdict, deque
from urllib.parse import unquote

from aiohttp import web

from tests.simulators.telegram import faults
from tests.simulators.telegram.faults import ApiError, Call, Rule, too_many_requests
from tests.simulators.telegram.methods import Methods, chat_id_in

WRITES = ("sendMessage", "sendPhoto", "sendDocument", "editMessageText", "deleteMessage")
# In a form or a query, these parameters are JSON.
_JSON_FIELDS = {
    "allowed_updates",
    "caption_entities",
    "commands",
    "disable_notification",
    "drop_pending_updates",
    "entities",
    "link_preview_options",
    "reply_markup",
    "reply_parameters",
}


class Server(Methods):
    def __init__(self, token, privacy, enforce_rates):
        super().__init__(token, privacy)
        self.token = token
        self.enforce_rates = enforce_rates
        self.calls = []
        self.calls_in_flood = []  # made to a chat that had already been told to wait
        self.calls_over_rate = []
        self.port = 0
        self._rules = []
        self._late = {}
        self._floods = {}  # chat: (when the wait ends, whether a caller has been told)
        self._recent = defaultdict(lambda: deque(maxlen=30))
        self._listener = None

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    async def __aenter__(self):
        self._web = web.Server(self._handle, handler_cancellation=True, access_log=None)
        self._reserve_port()
        await self.come_back()
        return self

    async def __aexit__(self, *error):
        self._late.clear()
        await self.go_down()
        self._socket.close()
        await self.updates.aclose()
        await self._web.shutdown(1)

    def _reserve_port(self):
        self._socket = socket.socket()
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._socket.bind(("127.0.0.1", self.port))
        self.port = self._socket.getsockname()[1]

    async def go_down(self):
        """Break every connection and refuse new ones, until `come_back`."""
        if self._listener:
            self._listener.close()
            self._listener = None
            await asyncio.sleep(0)
            for connection in self._web.connections:
                if connection.transport:
                    connection.transport.abort()
            self._reserve_port()
            await asyncio.sleep(0.01)  # lets clients in this process see their connections close

    async def come_back(self):
        loop = asyncio.get_running_loop()
        self._listener = await loop.create_server(self._web, sock=self._socket, backlog=4096)

    def fail(self, fault, method="sendMessage", *, chat=None, when=None, nth=1, times=1):
        """From the nth matching call on, fail `times` of them. `method=None` matches all."""

        def choose(call):
            matches = method in (None, call.method) and (chat is None or int(chat) == call.chat)
            return fault if matches and (when is None or when(call)) else None

        self._rules.append(Rule(choose, nth - 1, times))
        return self._rules[-1]

    def fail_randomly(self, chances, *, seed, methods=WRITES):
        """`chances` maps each fault to its probability per call."""
        dice = random.Random(seed)
        options, weights = [*chances, None], [*chances.values(), 1 - sum(chances.values())]

        def choose(call):
            return dice.choices(options, weights)[0] if call.method in methods else None

        self._rules.append(Rule(choose, 0, math.inf))
        return self._rules[-1]

    def heal(self):
        """Forget every scripted fault."""
        self._rules.clear()

    def flood(self, chat, seconds):
        """Start a flood wait, which the next call learns of. 0 ends one."""
        self._floods[int(chat)] = (time.monotonic() + seconds, False)

    def land_late(self):
        """Apply the writes that are being held, oldest first."""
        for key in list(self._late):
            self._land(key)

    def _land(self, key):
        if call := self._late.pop(key, None):
            self._apply_unseen(call)

    def _apply_unseen(self, call):
        try:
            self.execute(call)
        except ApiError:
            return  # nobody is waiting for the reply

    async def _handle(self, request):
        if (file_id := request.path.removeprefix(f"/file/bot{self.token}/files/")) in self.files:
            if self.files_moved_to:
                raise web.HTTPFound(self.files_moved_to)
            return web.Response(body=self.files[file_id])
        bot, _, method = request.path.removeprefix("/").partition("/")
        params = await _params(request)
        call = Call(method, chat_id_in(params), params, time.monotonic())
        self.calls.append(call)
        try:
            if bot != f"bot{self.token}":
                known = bot.startswith("bot") and ":" in bot
                raise ApiError(401, "Unauthorized") if known else ApiError(404, "Not Found")
            self._check_flood(call)
            self._check_rates(call)
            if fault := self._fault_for(call):
                return await self._misbehave(fault, call, request)
            is_poll = method.lower() == "getupdates"
            result = await self.updates.get(params) if is_poll else self.execute(call)
        except ApiError as error:
            call.status = error.status
            return _error_response(error)
        call.status = 200
        return web.json_response({"ok": True, "result": result})

    def _check_flood(self, call):
        ends, told = self._floods.get(call.chat, (0, False))
        if call.at < ends:
            if told:
                self.calls_in_flood.append(call)
            raise self._make_wait(call, ends)

    def _make_wait(self, call, ends):
        if call.chat is not None:
            self._floods[call.chat] = (ends, True)
        return too_many_requests(math.ceil(round(ends - call.at, 6)))

    def _check_rates(self, call):
        if not self.enforce_rates or call.method not in WRITES or call.chat is None:
            return
        in_chat, overall = self._recent[call.chat], self._recent[None]
        # Telegram tolerates a short burst over its one message a second.
        limits = [(in_chat, 4, 3), (overall, 30, 1)] + [(in_chat, 20, 60)] * (call.chat < 0)
        for times, most, window_s in limits:
            if len(times) >= most and call.at < times[-most] + window_s:
                self.calls_over_rate.append(call)
                raise self._make_wait(call, times[-most] + window_s)
        in_chat.append(call.at)
        overall.append(call.at)

    def _fault_for(self, call):
        for rule in self._rules:
            if fault := rule.fault_for(call):
                if rule.hits >= rule.times:
                    self._rules = [other for other in self._rules if other is not rule]
                return fault
        return None

    async def _misbehave(self, fault, call, request):
        call.fault = fault
        if fault.write == "applied":
            self._apply_unseen(call)
        elif fault.write == "late":
            self._late[id(call)] = call
            if fault.late_s is not None:
                asyncio.get_running_loop().call_later(fault.late_s, self._land, id(call))
        match fault:
            case faults.Refuse():
                raise ApiError(fault.status, fault.description)
            case faults.Flood():
                raise self._make_wait(call, call.at + fault.seconds)
            case faults.ServerError(status=500):
                raise ApiError(500, "Internal Server Error: restart")
            case faults.ServerError():
                call.status = fault.status
                page = f"<html><body><h1>{fault.status}</h1></body></html>"
                return web.Response(status=fault.status, text=page, content_type="text/html")
            case faults.Drop() if request.transport:
                request.transport.abort()
        return await asyncio.Future()  # cancelled when the connection closes


async def _params(request):
    if request.content_type == "application/json":
        return json.loads(await request.read())
    fields = {**request.query, **await request.clone(client_max_size=64 << 20).post()}
    for name, value in fields.items():
        if isinstance(value, web.FileField):
            with value.file:
                fields[name] = (unquote(value.filename), value.content_type, value.file.read())
    for name in fields.keys() & {"photo", "document"}:
        if isinstance(fields[name], str):
            fields[name] = fields[fields[name].removeprefix("attach://")]
    return {name: json.loads(v) if name in _JSON_FIELDS else v for name, v in fields.items()}


def _error_response(error):
    body = {"ok": False, "error_code": error.status, "description": error.description}
    if error.parameters:
        body["parameters"] = error.parameters
    wait = error.parameters.get("retry_after")
    headers = {"Retry-After": str(wait)} if wait else None
    return web.json_response(body, status=error.status, headers=headers)
