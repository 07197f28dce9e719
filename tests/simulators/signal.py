"""A signal-cli daemon with --http and --receive-mode=manual, and the people behind it."""

import asyncio
import itertools
import json
import re
from base64 import b64decode, b64encode
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import unquote_plus

from aiohttp import web

from tests.simulators.hooked import HookedSimulator, Posted, units

ACCOUNT = "+15550100000"
ADA = "0d1f6c1e-7b52-4a0e-9c55-000000000001"
STYLE = re.compile(r"(\d+):(\d+):(BOLD|ITALIC|SPOILER|STRIKETHROUGH|MONOSPACE)")
DATA_URI = re.compile(r"data:([^;]+)(?:;filename=([^;]+))?;base64,(.+)")
INLINE_BYTES = 2000


class Stream(NamedTuple):
    request: web.Request
    frames: asyncio.Queue


class RpcError(Exception):
    def __init__(self, code, message, data=None):
        self.error = {"code": code, "message": message, "data": data}


def undelivered(*kinds, wait_s=None):
    """The error for a send that reached nobody."""
    results = [{"recipientAddress": {"uuid": ADA}, "type": kind} for kind in kinds]
    if wait_s:
        results[0]["retryAfterSeconds"] = wait_s
    code = {("IDENTITY_FAILURE",): -4, ("RATE_LIMIT_FAILURE",): -5}.get(tuple(set(kinds)), -1)
    data = {"response": {"timestamp": 1, "results": results}}
    return RpcError(code, "Failed to send message", data)


class SignalSimulator(HookedSimulator):
    def __init__(self):
        super().__init__()
        self.single_account = False
        self.hosts = {"127.0.0.1", "localhost"}
        self.groups = set()
        self.identities = []
        self.errors = []  # for the next sends
        self.streams = []
        self.waiting = []  # on Signal's server, while nobody subscribes
        self._clock = itertools.count(1_790_000_000_000)

    def routes(self):
        return [web.post("/api/v1/rpc", self._rpc), web.get("/api/v1/events", self._events)]

    async def authorise(self, request):
        if request.url.host not in self.hosts:
            raise web.HTTPMisdirectedRequest(text="")

    def emit(self, event):
        frame = f"event:receive\ndata:{json.dumps(event)}\n\n".encode()
        self.streams = [each for each in self.streams if each.request.transport]
        for stream in self.streams:
            stream.frames.put_nowait(frame)
        if not self.streams:
            self.waiting.append(frame)

    def envelope(self, person, **parts):
        source = {"source": person, "sourceUuid": person, "sourceNumber": None, "sourceName": "Ada"}
        self.emit({"account": ACCOUNT, "envelope": {**source, "sourceDevice": 1, **parts}})

    def say(self, person, text, group=None, **more):
        data = {"timestamp": next(self._clock), "message": text, "expiresInSeconds": 0, **more}
        if group:
            self.groups.add(group)
            data["groupInfo"] = {"groupId": group, "type": "DELIVER"}
        self.envelope(person, dataMessage=data)

    def share(self, person, name, media_type, data, voice=False):
        id = f"attachment{len(self.files)}"
        self.files[id] = data
        about = {"id": id, "contentType": media_type, "filename": None if voice else name}
        self.say(person, None, attachments=[{**about, "size": len(data)}])

    def react(self, person, emoji, timestamp, group=None, **changes):
        target = {"targetAuthorNumber": ACCOUNT, "targetSentTimestamp": int(timestamp)}
        reaction = {"emoji": emoji, "isRemove": False, **target, **changes}
        self.say(person, None, group, reaction=reaction)

    async def _events(self, request):
        if request.query.get("account", ACCOUNT) != ACCOUNT:
            return web.Response(status=400)
        response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        queue = asyncio.Queue()
        self.streams.append(Stream(request, queue))
        queue.put_nowait(b"".join([*self.waiting, b":\n"]))
        self.waiting = []
        with suppress(ConnectionError):
            await response.prepare(request)
            for tick in itertools.takewhile(lambda _: request.transport, itertools.count(1)):
                if tick % 150 == 0:  # the daemon's comment, every 15 s
                    await response.write(b":\n")
                with suppress(TimeoutError):
                    await response.write(await asyncio.wait_for(queue.get(), 0.1))
        return response

    async def _rpc(self, request):
        if request.content_type != "application/json":
            return web.Response(status=415)
        call = await request.json()
        try:
            outcome = {"result": self._run(call["method"], call.get("params", {}))}
        except RpcError as error:
            outcome = {"error": error.error}
        return {"jsonrpc": "2.0", **outcome, "id": call["id"]}

    def _run(self, method, params):
        if method == "version":
            return {"version": "0.14.6"}
        if method == "listAccounts" and not self.single_account:
            return [{"number": ACCOUNT}]
        if params.get("account", ACCOUNT) != ACCOUNT and not self.single_account:
            raise RpcError(-32602, "Specified account does not exist")
        match method:
            case "send":
                return self._send(params)
            case "sendTyping":
                return self._sent(self._chat(params))
            case "listIdentities":
                return self.identities
            case "listGroups":
                return [{"id": group} for group in self.groups]
            case "getUserStatus":
                return [{"number": each, "isRegistered": True} for each in params["recipient"]]
            case "getAttachment" if params["id"] in self.files:
                return {"data": b64encode(self.files[params["id"]]).decode()}
            case "getAttachment":
                raise RpcError(-1, f"Could not find attachment with ID: {params['id']}")
        raise RpcError(-32601, "Method not implemented")

    def _chat(self, params):
        if not (chats := params.get("recipient") or params.get("groupId")):
            raise RpcError(-1, "No recipients given")
        if "groupId" in params and chats[0] not in self.groups:
            raise RpcError(-1, f"Group not found: {chats[0]}")
        return chats[0]

    def _sent(self, chat):
        result = {"recipientAddress": {"uuid": ADA, "number": chat}, "type": "SUCCESS"}
        return {"timestamp": next(self._clock), "results": [result]}

    def _send(self, params):
        chat, text, file = self._chat(params), params.get("message", ""), None
        if self.errors:
            raise self.errors.pop(0)
        if "quoteTimestamp" in params and "quoteAuthor" not in params:
            raise RpcError(-1, "Quote author parameter is missing")
        for style in params.get("textStyle", []):
            if not (found := STYLE.fullmatch(style)) or int(found[1]) + int(found[2]) > units(text):
                raise RpcError(-1, f"Invalid textStyle syntax ({style})")
        for attachment in params.get("attachment", []):
            if not (uri := DATA_URI.fullmatch(attachment)):
                raise RpcError(-32603, f"Failed to send message: {attachment}")
            file = (unquote_plus(uri[2] or ""), uri[1], b64decode(uri[3], validate=True))
        if not (text or file):
            raise RpcError(-1, "Sending empty message is not allowed")
        sent, inline = self._sent(chat), text.encode()[:INLINE_BYTES].decode(errors="ignore")
        self.posted[chat].append(Posted(str(sent["timestamp"]), inline, file=file, request=params))
        return sent
