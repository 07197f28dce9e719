"""What people do, and how Slack tells an app: over a socket, or in a signed request."""

import asyncio
import hmac
import html
import itertools
import json
import time
from urllib.parse import urlencode

from aiohttp import WSMsgType, web

from tests.simulators.slack import blocks
from tests.simulators.slack.methods import APP, BOT_USER, KINDS, TEAM, Methods


class Events(Methods):
    signing_secret = "8f742231b10e8888abcd99aaabbb85a5"

    def __init__(self):
        super().__init__()
        self.envelopes = []  # all that were made, whether or not they could be delivered
        self.acks = {}  # envelope id: the payload that came with its acknowledgement
        self.connections = 0
        self.hanging_connects = 0
        self.sends_app_mention = True
        self._sockets = {}  # socket: its queue of frames; a deaf socket is not among them
        self._tickets = set()
        self._numbers = itertools.count(1)

    @property
    def connected(self):
        return bool(self._sockets)

    def write(self, chat, text, *, user="U0ADA", thread=None, mention=False, at=None, **fields):
        """A person's message. Slack escapes what was typed."""
        markup = (f"<@{BOT_USER}> " if mention else "") + html.escape(text, quote=False)
        return self.add(chat, {"user": user, "text": markup, "thread_ts": thread, **fields}, at)

    def share(self, chat, name, data, media_type, *, text="", file_fields=None, **options):
        file = self.new_file(name, len(data), mimetype=media_type, **(file_fields or {}))
        self.file_bytes[file["id"]] = data
        return self.write(chat, text, subtype="file_share", files=[file], **options)

    def press(self, chat, ts, label, *, user="U0ADA"):
        message = self.chats[chat][ts]
        (button,) = [each for each in blocks.buttons(message) if each["text"]["text"] == label]
        payload = {
            "type": "block_actions",
            "user": {"id": user, "username": user[2:].lower(), "team_id": TEAM},
            "team": {"id": TEAM},
            "container": {"type": "message", "message_ts": ts, "channel_id": chat},
            "trigger_id": f"{next(self._numbers)}.1.abc",
            "channel": {"id": chat},
            "message": message,
            "actions": [{**button, "action_ts": f"{time.time():.6f}"}],
        }
        return self.emit("interactive", payload)

    def slash(self, chat, text, *, user="U0ADA"):
        payload = {
            "team_id": TEAM,
            "channel_id": chat,
            "user_id": user,
            "user_name": user[2:].lower(),
            "command": "/postgate",
            "text": text,
            "trigger_id": f"{next(self._numbers)}.1.abc",
        }
        return self.emit("slash_commands", payload)

    def announce(self, chat, message):
        event = {**message, "channel": chat, "event_ts": message["ts"]}
        mentioned = f"<@{BOT_USER}>" in message.get("text", "") and not chat.startswith("D")
        if mentioned and self.sends_app_mention:
            self.emit_event({**event, "type": "app_mention"})
        self.emit_event({**event, "channel_type": KINDS[chat[0]][2]})

    def announce_change(self, chat, message, before):
        ts = f"{time.time():.6f}"
        change = {"subtype": "message_changed", "message": message, "previous_message": before}
        self.emit_event({"type": "message", "channel": chat, "hidden": True, "ts": ts, **change})

    def emit_event(self, event, team=TEAM):
        payload = {
            "type": "event_callback",
            "team_id": team,
            "api_app_id": APP,
            "event_id": f"Ev{next(self._numbers)}",
            "event": event,
            "authorizations": [{"team_id": team, "user_id": BOT_USER if team == TEAM else "U0X"}],
        }
        return self.emit("events_api", payload)

    def emit(self, kind, payload):
        envelope = {
            "envelope_id": f"envelope-{next(self._numbers)}",
            "type": kind,
            "payload": json.loads(json.dumps(payload)),
            "accepts_response_payload": kind == "slash_commands",
            "retry_attempt": 0,
        }
        self.envelopes.append(envelope)
        self.send_frame(json.dumps(envelope))
        return envelope

    def redeliver(self, envelope):
        self.send_frame(json.dumps({**envelope, "retry_attempt": 1, "retry_reason": "timeout"}))

    def send_frame(self, text):
        """To one socket. With none open it is lost, which is the worst that Slack may do."""
        if self._sockets:
            next(reversed(self._sockets.values())).put_nowait(text)

    def ask_to_reconnect(self, reason="refresh_requested"):
        self.send_frame(json.dumps({"type": "disconnect", "reason": reason}))

    def go_deaf(self):
        """Open sockets stay open, but carry nothing more in either direction."""
        self._sockets.clear()

    def webhook(self, envelope, *, at=None, secret=None):
        """The headers and body with which the Events API would deliver the same payload."""
        payload, media_type = envelope["payload"], "application/x-www-form-urlencoded"
        if envelope["type"] == "events_api":
            body, media_type = json.dumps(payload), "application/json"
        elif envelope["type"] == "interactive":
            body = urlencode({"payload": json.dumps(payload)})
        else:
            body = urlencode(payload)
        stamp = str(int(at or time.time()))
        key = (secret or self.signing_secret).encode()
        digest = hmac.new(key, f"v0:{stamp}:{body}".encode(), "sha256").hexdigest()
        signed = {"x-slack-request-timestamp": stamp, "x-slack-signature": f"v0={digest}"}
        return {"content-type": media_type, **signed}, body.encode()

    def apps_connections_open(self, params):
        ticket = f"ticket-{next(self._numbers)}-c0ffee"
        self._tickets.add(ticket)
        return {"url": f"ws{self.url.removeprefix('http')}/link/?ticket={ticket}"}

    async def serve_socket(self, request):
        if (ticket := request.query.get("ticket")) not in self._tickets:
            return web.Response(status=401)
        self._tickets.remove(ticket)
        if self.hanging_connects:
            self.hanging_connects -= 1
            await asyncio.Event().wait()
        socket = web.WebSocketResponse(autoping=False, autoclose=False)
        await socket.prepare(request)
        self.connections += 1
        frames = self._sockets[socket] = asyncio.Queue()
        frames.put_nowait(json.dumps({"type": "hello", "num_connections": len(self._sockets)}))
        writer = asyncio.create_task(self._write_frames(socket, frames))
        try:
            await self._read_frames(socket)
        finally:
            writer.cancel()
            self._sockets.pop(socket, None)
        return socket

    async def _write_frames(self, socket, frames):
        while not socket.closed:
            await socket.send_str(await frames.get())

    async def _read_frames(self, socket):
        async for frame in socket:
            if socket not in self._sockets:
                continue
            if frame.type is WSMsgType.PING:
                await socket.pong(frame.data)
            elif frame.type is WSMsgType.TEXT:
                ack = json.loads(frame.data)
                self.acks[ack["envelope_id"]] = ack.get("payload")
