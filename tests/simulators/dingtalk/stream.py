"""Stream mode. A push is made once, to one connection, and is lost if there is none."""

import json
import secrets
import time
from contextlib import suppress

from aiohttp import web

MESSAGES, PRESSES = "/v1.0/im/bot/messages/get", "/v1.0/card/instances/callback"


class Stream:
    def __init__(self):
        self.tickets = {}  # ticket: its topics
        self.sockets = {}  # socket: its topics
        self.unacknowledged = {}
        self.stranded = []  # pushes that were still unacknowledged when the next connection opened
        self.acknowledgements = {}
        self.origin = ""  # as the client reaches it
        self._open = set()

    async def push(self, topic, data, kind="CALLBACK"):
        id = secrets.token_hex(8)
        headers = {"topic": topic, "messageId": id, "contentType": "application/json"}
        headers["time"] = str(time.time_ns() // 10**6)
        frame = {"specVersion": "1.0", "type": kind, "headers": headers, "data": json.dumps(data)}
        self.unacknowledged[id] = data
        able = [s for s, topics in self.sockets.items() if kind == "SYSTEM" or topic in topics]
        if able:
            if topic == "disconnect":  # it stays open for a while, and carries nothing
                del self.sockets[able[-1]]
            with suppress(ConnectionError):
                await able[-1].send_json(frame)
        return id

    async def serve(self, request):
        topics = self.tickets.pop(request.query.get("ticket"), None)
        if topics is None:
            raise web.HTTPUnauthorized
        socket = web.WebSocketResponse(timeout=0.1)
        await socket.prepare(request)
        self.origin, self.sockets[socket] = f"http://{request.host}", topics
        self._open.add(socket)
        self.stranded += self.unacknowledged.values()
        self.unacknowledged.clear()
        try:
            async for frame in socket:
                reply = frame.json()
                if reply["code"] == 200:
                    self.unacknowledged.pop(reply["headers"]["messageId"], None)
                    self.acknowledgements[reply["headers"]["messageId"]] = json.loads(reply["data"])
        finally:
            self.sockets.pop(socket, None)
            self._open.discard(socket)
        return socket

    async def aclose(self):
        for socket in list(self._open):
            await socket.close()
