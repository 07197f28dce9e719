"""WeCom's long connection for AI bots, and the people behind it."""

import itertools
import json
import os
from base64 import b64decode, b64encode
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import quote

from aiohttp import web
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from tests.simulators.hooked import HookedSimulator

BOT_ID, SECRET = "aib-0000000001", "wecom-secret-of-the-simulator"
MAX_TEXT_BYTES, MAX_CHUNK_BYTES = 20_480, 512 * 1024
STREAM_S, REPLY_S = 360, 24 * 3600
WRITES = ("aibot_respond_msg", "aibot_send_msg")


class Nack(Exception):
    def __init__(self, code, message):
        self.ack = {"errcode": code, "errmsg": f"{message}, hint: [1790], from ip: 192.0.2.1"}


@dataclass
class Bubble:
    versions: list = field(default_factory=list)  # Markdown
    finished: bool = True
    file: tuple | None = None
    began_at: float = 0


class WeComSimulator(HookedSimulator):
    def __init__(self):
        super().__init__()
        self.now = 0.0  # tests move it
        self.subscriber = None
        self.subscriptions = 0
        self.fault_for = lambda cmd: None
        self.bubbles = defaultdict(list)  # by (chat type, id)
        self.questions = {}  # req_id: chat, time
        self.last_said = None
        self._streams, self._uploads, self._media = {}, {}, {}
        self._ids = itertools.count(1)

    def routes(self):
        return [web.get("/", self._connection), web.get("/media/{id}", self._download)]

    async def authorise(self, request):
        pass

    async def say(self, person, group=None, **content):
        """What is said while no bot is connected is lost."""
        id = next(self._ids)
        self.questions[f"req{id}"] = ((2, group) if group else (1, person), self.now)
        place = {"chattype": "group", "chatid": group} if group else {"chattype": "single"}
        kind = {"msgtype": next(iter(content)), **content}
        body = {"msgid": f"m{id}", "aibotid": BOT_ID, "from": {"userid": person}, **place, **kind}
        headers = {"req_id": f"req{id}"}
        self.last_said = {"cmd": "aibot_msg_callback", "headers": headers, "body": body}
        await self.push(self.last_said)

    async def push(self, frame):
        if self.subscriber is not None:
            with suppress(ConnectionError):
                await self.subscriber.send_json(frame)

    def media(self, name, data):
        key, id, pad = os.urandom(32), str(next(self._ids)), 32 - len(data) % 32
        cipher = Cipher(algorithms.AES(key), modes.CBC(key[:16])).encryptor()
        self.files[id] = name, cipher.update(data + bytes([pad]) * pad) + cipher.finalize()
        return {"url": f"{self.public_url}/media/{id}", "aeskey": b64encode(key).decode()[:-1]}

    async def _download(self, request):
        if request.match_info["id"] not in self.files:
            return web.Response(status=403)
        name, data = self.files[request.match_info["id"]]
        disposition = f"attachment; filename*=UTF-8''{quote(name)}"
        return web.Response(body=data, headers={"content-disposition": disposition})

    async def _connection(self, request):
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        with suppress(ConnectionError):
            async for message in socket:
                if message.type == web.WSMsgType.TEXT:
                    await self._answer(socket, json.loads(message.data))
        if self.subscriber is socket:
            self.subscriber = None
        return socket

    async def _answer(self, socket, frame):
        fault = self.fault_for(frame["cmd"])
        ack = {"errcode": 0, "errmsg": "ok"}
        try:
            if fault == "throttle":
                raise Nack(846607, "aibot send msg frequency limit exceeded")
            if fault == "refuse":
                raise Nack(93006, "invalid chatid")
            if fault != "lose_request" and (body := await self._run(socket, frame)):
                ack["body"] = body
            if fault == "fail_after":
                raise Nack(-1, "system busy")
        except Nack as nack:
            ack = nack.ack
        if fault in ("lose_request", "lose_reply"):
            self.subscriber = None
            await socket.close(code=1011)
        else:
            await socket.send_json({"headers": frame["headers"], **ack})

    async def _run(self, socket, frame):
        body = frame.get("body", {})
        if frame["cmd"] == "aibot_subscribe":
            return await self._subscribe(socket, body)
        if socket is not self.subscriber:
            raise Nack(846609, "aibot websocket not subscribed")
        match frame["cmd"]:
            case "ping":
                return None
            case "aibot_respond_msg":
                return self._respond(frame["headers"]["req_id"], body)
            case "aibot_send_msg":
                return self._send(body)
            case upload:
                return self._upload(upload.removeprefix("aibot_upload_media_"), body)

    async def _subscribe(self, socket, body):
        if (body["bot_id"], body["secret"]) != (BOT_ID, SECRET):
            raise Nack(853000, "invalid bot_id or secret")
        evicted = {"msgtype": "event", "event": {"eventtype": "disconnected_event"}}
        await self.push({"cmd": "aibot_event_callback", "headers": {}, "body": evicted})
        self.subscriber = socket
        self.subscriptions += 1

    def _respond(self, req_id, body):
        chat, asked_at = self.questions.get(req_id, (None, 0))
        if not chat or self.now > asked_at + REPLY_S:
            raise Nack(846605, "invalid req_id")
        if body["msgtype"] != "stream":
            return self._show(chat, body)
        stream = body["stream"]
        text = self._checked(stream["content"])
        if (bubble := self._streams.get((req_id, stream["id"]))) is None:
            bubble = self._streams[req_id, stream["id"]] = Bubble([], False, None, self.now)
            self.bubbles[chat].append(bubble)
        if self.now > bubble.began_at + STREAM_S:
            raise Nack(846608, "stream message update expired (>6 minutes), cannot update")
        if not bubble.finished:  # the worst that it could do afterwards: acknowledge and ignore
            bubble.versions.append(text)
            bubble.finished = stream["finish"]
        return None

    def _send(self, body):
        known = {chat for chat, _ in self.questions.values()}
        kinds = [body["chat_type"]] if "chat_type" in body else [2, 1]
        chat = next((each for kind in kinds if (each := (kind, body["chatid"])) in known), None)
        if not chat:
            raise Nack(93006, "invalid chatid")
        self._show(chat, body)

    def _show(self, chat, body):
        content = body[body["msgtype"]]
        if body["msgtype"] == "markdown":
            self.bubbles[chat].append(Bubble([self._checked(content["content"])]))
        else:
            self.bubbles[chat].append(Bubble([""], file=self._media[content["media_id"]]))

    def _checked(self, text):
        if len(text.encode()) > MAX_TEXT_BYTES:
            raise Nack(40058, "content exceed max length 20480")
        return text

    def _upload(self, step, body):
        if step == "init":
            id = f"upload{next(self._ids)}"
            self._uploads[id] = body, {}
            return {"upload_id": id}
        about, chunks = self._uploads[body["upload_id"]]
        if step == "chunk":
            chunks[body["chunk_index"]] = b64decode(body["base64_data"])
            if len(chunks[body["chunk_index"]]) > MAX_CHUNK_BYTES:
                raise Nack(40058, "chunk too large")
            return None
        data = b"".join(chunks.get(index, b"") for index in range(about["total_chunks"]))
        if len(data) != about["total_size"]:
            raise Nack(40006, "invalid file size")
        self._media[body["upload_id"]] = about["filename"], about["type"], data
        return {"type": about["type"], "media_id": body["upload_id"]}
