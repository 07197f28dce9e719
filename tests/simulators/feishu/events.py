"""Pushing events, until each is acknowledged."""

import asyncio
import base64
import hashlib
import itertools
import json
import secrets
import time
from contextlib import suppress

import aiohttp
from aiohttp import web
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from postgate.adapters.platforms.feishu.frames import CONTROL, DATA, Frame
from tests.simulators.feishu.chats import APP_ID

ENCRYPT_KEY, VERIFICATION_TOKEN = "feishu-encrypt-key-0123", "feishu-verification-token"
DEADLINE_S = 3
PIECE_BYTES = 4096
SERVICE = 33554678


def envelope(kind, event):
    unit_ns = 10**3 if kind == "card.action.trigger" else 10**6
    header = {"event_id": secrets.token_hex(16), "event_type": kind, "app_id": APP_ID}
    header |= {"token": VERIFICATION_TOKEN, "create_time": str(time.time_ns() // unit_ns)}
    return {"schema": "2.0", "header": header, "event": event}


def as_webhook(payload):
    """Its headers and body."""
    plain, iv = json.dumps(payload).encode(), secrets.token_bytes(16)
    missing = 16 - len(plain) % 16
    key = hashlib.sha256(ENCRYPT_KEY.encode()).digest()
    sealed = Cipher(algorithms.AES(key), modes.CBC(iv)).encryptor()
    encrypted = base64.b64encode(iv + sealed.update(plain + bytes([missing]) * missing))
    body = json.dumps({"encrypt": encrypted.decode()}).encode()
    timestamp, nonce = str(int(time.time())), secrets.token_hex(4)
    signature = hashlib.sha256((timestamp + nonce + ENCRYPT_KEY).encode() + body).hexdigest()
    headers = {"X-Lark-Request-Timestamp": timestamp, "X-Lark-Request-Nonce": nonce}
    return headers | {"X-Lark-Signature": signature}, body


class Events:
    """`retry_s` stands for Feishu's pauses of 15 s to 6 h."""

    def __init__(self, hook_url, retry_s, ping_s):
        self.hook_url, self.retry_s = hook_url, retry_s
        self.config = {"PingInterval": ping_s, "ReconnectCount": -1}
        self.config |= {"ReconnectInterval": 120, "ReconnectNonce": 30}
        self.sockets = []
        self.acknowledged = []
        self.pings = 0
        self._waiting = {}
        self._tasks = set()
        self._turn = asyncio.Lock()
        self._numbers = itertools.count(2**63)

    def push(self, payload):
        task = asyncio.create_task(self._deliver(payload))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _deliver(self, payload):
        async with self._turn:
            # While nobody listens, events wait in line.
            while not (sent := await (self._post if self.hook_url else self._send)(payload)):
                await asyncio.sleep(self.retry_s)
        try:
            await asyncio.wait_for(sent, DEADLINE_S)
            self.acknowledged.append(payload)
        except OSError:
            await asyncio.sleep(self.retry_s)
            self.push(payload)

    async def _post(self, payload):
        headers, body = as_webhook(payload)
        with suppress(aiohttp.ClientError):
            async with aiohttp.request("POST", self.hook_url, headers=headers, data=body) as reply:
                return asyncio.sleep(0) if reply.status == 200 else None

    async def _send(self, payload):
        if not self.sockets:
            return None
        socket, data, id = self.sockets[-1], json.dumps(payload).encode(), secrets.token_hex(8)
        pieces = [data[at : at + PIECE_BYTES] for at in range(0, len(data), PIECE_BYTES)]
        done = self._waiting[socket][id] = asyncio.get_running_loop().create_future()
        with suppress(OSError):
            for seq, piece in reversed(list(enumerate(pieces))):
                headers = {"type": "event", "message_id": id, "trace_id": id}
                headers |= {"sum": str(len(pieces)), "seq": str(seq)}
                await socket.send_bytes(self._frame(DATA, headers, piece))
        return done

    def _frame(self, method, headers, payload):
        number = next(self._numbers)
        return Frame(headers, payload, {1: number, 2: number, 3: SERVICE, 4: method}).encode()

    async def serve_socket(self, request):
        socket = web.WebSocketResponse(timeout=0.1)
        await socket.prepare(request)
        waiting = self._waiting[socket] = {}
        self.sockets.append(socket)
        try:
            async for received in socket:
                frame = Frame.decode(received.data)
                assert frame.others.keys() >= {1, 2, 3, 4}, "a required field is missing"
                if frame.headers["type"] == "ping" and frame.others[3] == SERVICE:
                    self.pings += 1
                    config = json.dumps(self.config).encode()
                    await socket.send_bytes(self._frame(CONTROL, {"type": "pong"}, config))
                elif json.loads(frame.payload)["code"] == 200:
                    done = waiting.pop(frame.headers["message_id"])
                    if not done.done():
                        done.set_result(None)
        finally:
            self.sockets.remove(socket)
            for done in waiting.values():
                if not done.done():
                    done.set_exception(ConnectionError())
        return socket

    async def aclose(self):
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        for socket in list(self.sockets):
            await socket.close()
