"""What people do, and how Slack tells an app: over a socket, or in a signed request."""

import asyncio
import hmac
import html
import itertools
import json
import time
from contextlib import suppress
from urllib.parse import urlencode

import aiohttp
from aiohttp import WSMsgType, web

from tests.simulators.slack import blocks
from tests.simulators.slack.methods import APP, BOT_USER, KINDS, TEAM, Methods

SIGNING_SECRET = "0d15ea5e5ec2e75ec2e70d15ea5e0001"
# Slack retries at once, after a minute and after five. Here a minute is a tenth of a second.
RETRIES_S = (0, 0.1, 0.5)


class Events(Methods):
    def __init__(self):
        super().__init__()
        self.envelopes = []  # all that were made, whether or not they could be delivered
        self.acks = {}  # envelope id: the payload that came with its acknowledgement
        self.connections = 0
        self.hanging_connects = 0
        self.sends_app_mention = True
        self._sockets = {}  # socket: its queue of frames
        self.request_url = None  # with one, payloads go there and not to a socket
        self.deliveries = set()
        self._unacknowledged = {}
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
        self._deliver(envelope)
        return envelope

    def redeliver(self, envelope):
        self._deliver({**envelope, "retry_attempt": 1, "retry_reason": "timeout"})

    def _deliver(self, envelope):
        if self.request_url:
            self.deliveries.add(asyncio.create_task(self._push(envelope)))
        elif self._sockets:
            if envelope["type"] == "events_api":  # nothing else is ever retried
                self._unacknowledged[envelope["envelope_id"]] = envelope
            self.send_frame(json.dumps(envelope))

    async def _push(self, envelope):
        retries = RETRIES_S if envelope["type"] == "events_api" else ()
        for pause_s in (0, *retries):
            await asyncio.sleep(pause_s)
            headers, body = self.webhook(envelope)
            with suppress(aiohttp.ClientError):
                async with aiohttp.request(
                    "POST", self.request_url, headers=headers, data=body
                ) as reply:
                    if reply.status == 200:
                        self.acks[envelope["envelope_id"]] = json.loads(
                            await reply.read() or "null"
                        )
                        return

    def send_frame(self, text):
        """To one socket. With none open it is lost, which is the worst that Slack may do."""
        if self._sockets:
            next(reversed(self._sockets.values())).put_nowait(text)

    def ask_to_reconnect(self, reason="refresh_requested"):
        self.send_frame(json.dumps({"type": "disconnect", "reason": reason}))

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
        key = (secret or SIGNING_SECRET).encode()
        digest = hmac.new(key, f"v0:{stamp}:{body}".encode(), "sha256").hexdigest()
        signed = {"x-slack-request-timestamp": stamp, "x-slack-signature": f"v0={digest}"}
        return {"content-type": media_type, **signed}, body.encode()

    def apps_connections_open(self, params):
        ticket = f"ticket-{next(self._numbers)}-c0ffee"
        self._tickets.add(ticket)
        return {"url": f"ws{self.public_url.removeprefix('http')}/link/?ticket={ticket}"}

    async def serve_socket(self, request):
        if (ticket := request.query.get("ticket")) not in self._tickets:
            return web.Response(status=401)
        self._tickets.remove(ticket)
        if self.hanging_connects:
            self.hanging_connects -= 1
            await asyncio.Event().wait()
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        self.connections += 1
        frames = self._sockets[socket] = asyncio.Queue()
        frames.put_nowait(json.dumps({"type": "hello", "num_connections": len(self._sockets)}))
        for envelope in list(self._unacknowledged.values()):
            self.redeliver(envelope)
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
            if frame.type is WSMsgType.TEXT:
                ack = json.loads(frame.data)
                self.acks[ack["envelope_id"]] = ack.get("payload")
                self._unacknowledged.pop(ack["envelope_id"], None)
