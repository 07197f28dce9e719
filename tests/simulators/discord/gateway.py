"""The Gateway: sessions, replay, heartbeats, intents and the identify budget."""

import asyncio
import json
import secrets
from contextlib import suppress
from dataclasses import dataclass, field

from aiohttp import WSMsgType, web

from tests.simulators.discord.world import APPLICATION, BOT, DM, GUILD, TOKEN, member

GUILDS, GUILD_MESSAGES, DIRECT_MESSAGES, MESSAGE_CONTENT = 1 << 0, 1 << 9, 1 << 12, 1 << 15


class Connection:
    def __init__(self, socket, transport):
        self.socket, self.transport = socket, transport
        self.session = None
        self.deaf = False
        self.outgoing = asyncio.Queue()

    def send(self, op, data=None, seq=None, name=None):
        if not self.deaf:
            self.outgoing.put_nowait(json.dumps({"op": op, "d": data, "s": seq, "t": name}))

    def close(self, code):
        self.outgoing.put_nowait(code)

    async def write(self):
        with suppress(ConnectionError):
            while isinstance(frame := await self.outgoing.get(), str):
                await self.socket.send_str(frame)
            await self.socket.close(code=frame)


@dataclass
class Session:
    id: str
    intents: int
    connection: Connection
    events: list = field(default_factory=list)

    def dispatch(self, name, data):
        self.events.append((name, data))
        self.connection.send(0, data, len(self.events), name)


class Gateway:
    def __init__(self, world):
        self.world = world
        self.url = self.resume_url = ""
        self.heartbeat_ms = 41_250
        self.starts_left = 1000
        self.token_was_reset = False
        self.hanging_connects = 0
        self.refused_identifies = 0
        self.identifies = self.resumes = 0
        self.sessions = {}
        self.connections = set()

    def dispatch(self, name, data, intent=0):
        for session in self.sessions.values():
            if session.intents & intent == intent:
                session.dispatch(name, data)

    def dispatch_message(self, name, message):
        direct = self.world.channels[message["channel_id"]].type == DM
        membership = {k: v for k, v in member(message["author"]).items() if k != "user"}
        origin = {} if direct else {"guild_id": GUILD, "member": membership}
        for session in self.sessions.values():
            if session.intents & (DIRECT_MESSAGES if direct else GUILD_MESSAGES):
                seen = self.world.as_bot_sees(message, session.intents & MESSAGE_CONTENT)
                session.dispatch(name, seen | origin)

    def send(self, op, data=None):
        for connection in self.connections:
            connection.send(op, data)

    def close(self, code):
        for connection in self.connections:
            connection.close(code)

    def cut(self):
        """Break every connection without a closing frame."""
        for connection in self.connections:
            connection.transport.abort()

    def go_deaf(self):
        """The open connections stay open, and carry nothing either way."""
        for connection in self.connections:
            connection.deaf = True

    async def serve(self, request):
        if self.hanging_connects:
            self.hanging_connects -= 1
            await asyncio.Future()  # cancelled when the caller gives up
        socket = web.WebSocketResponse(timeout=1)
        await socket.prepare(request)
        connection = Connection(socket, request.transport)
        self.connections.add(connection)
        writing = asyncio.create_task(connection.write())
        if (request.query.get("v"), request.query.get("encoding")) == ("10", "json"):
            connection.send(10, {"heartbeat_interval": self.heartbeat_ms})
        else:
            connection.close(4012)
        try:
            while (frame := await socket.receive()).type == WSMsgType.TEXT:
                if not connection.deaf:
                    self._handle(connection, frame.data)
            goodbye = frame.type == WSMsgType.CLOSE and frame.data in (1000, 1001)
            if goodbye and connection.session and not connection.deaf:
                self.sessions.pop(connection.session.id, None)
            return socket
        finally:
            self.connections.discard(connection)
            writing.cancel()

    def _handle(self, connection, text):
        if len(text.encode()) > 4096:
            return connection.close(4002)
        frame = json.loads(text)
        op, data = frame["op"], frame["d"]
        if op == 1:
            return connection.send(11)
        if op not in (2, 6):
            return connection.close(4001 if connection.session else 4003)
        if connection.session:
            return connection.close(4005)
        if data["token"] != TOKEN or self.token_was_reset:
            return connection.close(4004)
        return self._identify(connection, data) if op == 2 else self._resume(connection, data)

    def _identify(self, connection, data):
        self.identifies += 1
        self.starts_left -= 1
        if self.starts_left <= 0:
            self.token_was_reset = True
            return connection.close(4004)
        if not {"os", "browser", "device"} <= data["properties"].keys():
            return connection.close(4002)
        if data["intents"] & MESSAGE_CONTENT and not self.world.content_intent:
            return connection.close(4014)
        if self.refused_identifies:
            self.refused_identifies -= 1
            return connection.send(9, False)
        session = connection.session = Session(secrets.token_hex(16), data["intents"], connection)
        self.sessions[session.id] = session
        ready = {
            "v": 10,
            "user": BOT,
            "guilds": [{"id": GUILD, "unavailable": True}],
            "session_id": session.id,
            "resume_gateway_url": self.resume_url,
            "application": {"id": APPLICATION, "flags": 0},
        }
        session.dispatch("READY", ready)
        if session.intents & GUILDS:
            session.dispatch("GUILD_CREATE", self.world.guild())
        return None

    def _resume(self, connection, data):
        session = self.sessions.get(data["session_id"])
        if session is None:
            return connection.send(9, False)
        if data["seq"] > len(session.events):
            return connection.close(4007)
        self.resumes += 1
        session.connection, connection.session = connection, session
        for seq, (name, event) in enumerate(session.events[data["seq"] :], data["seq"] + 1):
            if name != "RESUMED":
                connection.send(0, event, seq, name)
        return session.dispatch("RESUMED", {})
