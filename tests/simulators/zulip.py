"""Zulip's REST API and event queues, for one bot."""

import asyncio
import base64
import html
import json
import re
import time
from dataclasses import dataclass, field

from aiohttp import web

from tests.simulators import commonmark
from tests.simulators.hooked import ApiError
from tests.simulators.teamchat import TeamChat

EMAIL, API_KEY = "postgate-bot@zulip.example", "zulipApiKey0123456789abcdefghijk"
TRUNCATED = "\n[message truncated]"


def success(**fields):
    return {"result": "success", "msg": "", **fields}


def error(message, code="BAD_REQUEST", status=400, **fields):
    return ApiError(status, {"result": "error", "msg": message, "code": code, **fields})


@dataclass
class Queue:
    types: list
    events: list = field(default_factory=list)
    next_id: int = 0
    changed: asyncio.Event = field(default_factory=asyncio.Event)

    def add(self, event):
        if event["type"] in (*self.types, "heartbeat"):
            self.events.append(event | {"id": self.next_id})
            self.next_id += 1
            self.changed.set()


class ZulipSimulator(TeamChat):
    """Ada's direct chat is `dm:8`; each further one is with another person."""

    bot, ada, other_bot = "7", "8", "5"
    heartbeat_s = 0.4

    def __init__(self):
        super().__init__()
        self.queues = {}
        self.max_length = 10_000
        self.edit_limit_s = 600

    def routes(self):
        api = (
            ("GET", "server_settings", self._server_settings),
            ("GET", "users/me", self._user),
            ("GET", "users/me/subscriptions", self._subscriptions),
            ("GET", "users/{id}", self._user),
            ("POST", "register", self._register),
            ("GET", "events", self._events),
            ("DELETE", "events", self._unregister),
            ("GET", "messages", self._history),
            ("POST", "messages", self._send),
            ("GET", "messages/{id}", self._get),
            ("PATCH", "messages/{id}", self._edit),
            ("DELETE", "messages/{id}", self._delete),
            ("POST", "typing", self._typing),
            ("POST", "user_uploads", self._upload),
        )
        return [
            web.get("/user_uploads/2/ab/{id}/{name}", self._download),
            *(web.route(method, f"/api/v1/{path}", handler) for method, path, handler in api),
        ]

    async def authorise(self, request):
        login = base64.b64encode(f"{EMAIL}:{API_KEY}".encode()).decode()
        if request.headers.get("authorization") != f"Basic {login}":
            raise error("Invalid API key", "INVALID_API_KEY", 401)

    def room(self, *, direct):
        id = f"dm:{int(self.ada) + sum(self.rooms.values())}" if direct else self.new_id()
        self.rooms[id] = direct
        return id

    async def say(self, room, text, *, author=None, **fields):
        return await super().say(room, text, author=author or room.partition(":")[2], **fields)

    def visible(self, text):
        return commonmark.read(text.replace("\\", "\\\\")).text

    def mentioned(self, text):
        prose = re.sub(r"(?ms)^```(?!quote|spoiler).*?^```$|`[^`]+`", "", text)
        return re.findall(r"@\*{1,2}([^*]+)\*", prose)

    def message(self, note, as_html=False):
        message = {
            "id": int(note.id),
            "sender_id": int(note.author),
            "sender_full_name": "Ada",
            "timestamp": note.at // 1000,
            "content": f"<p>{html.escape(note.text)}</p>" if as_html else note.text,
            "subject": note.thread,
        }
        if self.rooms[note.room]:
            people = [{"id": int(id)} for id in (self.bot, *note.room[3:].split(","))]
            return message | {"type": "private", "display_recipient": people}
        place = {"type": "stream", "display_recipient": "general", "stream_id": int(note.room)}
        return message | place

    async def announce(self, note):
        for id, queue in self.queues.items():
            event = {"type": "message", "message": self.message(note), "flags": []}
            if note.fields.get("queue_id") == id and note.fields.get("local_id"):
                event["local_message_id"] = note.fields["local_id"]
            queue.add(event)

    async def share(self, room, file):
        await self.say(room, f"[{self.files[file][0]}]({self._path(file)})")

    def _path(self, file):
        name = re.sub(r"[^\w.-]", "-", self.files[file][0])
        return f"/user_uploads/2/ab/{file}/{name}"

    async def react(self, note, emoji):
        added = {"type": "reaction", "op": "add", "message_id": int(note.id), "user_id": 8}
        for queue in self.queues.values():
            queue.add(added | {"emoji_name": {"👍": "+1", "👎": "thumbs_down"}[emoji]})

    async def _server_settings(self, request):
        return success(zulip_version="10.0", zulip_feature_level=372)

    async def _user(self, request):
        id = request.match_info.get("id", self.bot)
        name = "Postgate" if id == self.bot else "Ada"
        user = {"user_id": int(id), "full_name": name, "is_bot": id in (self.bot, self.other_bot)}
        return success(user=user) if "id" in request.match_info else success(**user)

    async def _subscriptions(self, request):
        channels = [{"stream_id": int(id)} for id, direct in self.rooms.items() if not direct]
        return success(subscriptions=channels)

    async def _register(self, request):
        types = json.loads((await request.post())["event_types"])
        self.queues[id := f"queue-{self.new_id()}"] = Queue(types)
        realm = {
            "max_message_length": self.max_length,
            "realm_allow_message_editing": True,
            "realm_message_content_edit_limit_seconds": self.edit_limit_s,
        }
        return success(queue_id=id, last_event_id=-1, **(realm if "realm" in types else {}))

    def _registered(self, id):
        if id not in self.queues:
            raise error(f"Bad event queue ID: {id}", "BAD_EVENT_QUEUE_ID", queue_id=id)
        return self.queues[id]

    async def _unregister(self, request):
        self._registered(id := (await request.post())["queue_id"])
        del self.queues[id]
        return success()

    async def _events(self, request):
        queue, seen = (
            self._registered(request.query["queue_id"]),
            int(request.query["last_event_id"]),
        )
        queue.events = [event for event in queue.events if event["id"] > seen]
        if not queue.events and request.query.get("dont_block") != "true":
            queue.changed.clear()
            try:
                await asyncio.wait_for(queue.changed.wait(), self.heartbeat_s)
            except TimeoutError:
                queue.add({"type": "heartbeat"})
        return success(events=queue.events)

    def _room_for(self, target):
        room = f"dm:{','.join(map(str, target))}" if isinstance(target, list) else str(target)
        if room not in self.rooms:
            raise error(f"Channel with ID '{room}' does not exist", "STREAM_DOES_NOT_EXIST")
        return room

    async def _history(self, request):
        query = request.query
        notes = [note for note in self.notes.values() if not note.deleted]
        for term in json.loads(query.get("narrow", "[]")):
            if term["operator"] == "sender":
                notes = [note for note in notes if note.author == str(term["operand"])]
            else:
                notes = [note for note in notes if note.room == self._room_for(term["operand"])]
        if query["anchor"] == "newest":
            page, rest = notes[-int(query["num_before"]) :], []
        else:
            first = int(query["anchor"]) + (query.get("include_anchor") == "false")
            later, size = [n for n in notes if int(n.id) >= first], int(query["num_after"])
            page, rest = later[:size], later[size:]
        as_html = query.get("apply_markdown") != "false"
        return success(messages=[self.message(n, as_html) for n in page], found_newest=not rest)

    def _normalized(self, text):
        if not (text := text.rstrip().lstrip("\n")):
            raise error("Message must not be empty")
        fits = len(text) <= self.max_length
        return text if fits else text[: self.max_length - len(TRUNCATED)] + TRUNCATED

    async def _send(self, request):
        form = await request.post()
        room, text = self._room_for(json.loads(form["to"])), self._normalized(form["content"])
        if (form["type"] in ("direct", "private")) != self.rooms[room]:
            raise error("Invalid message type")
        topic = "" if self.rooms[room] else form["topic"]
        link = re.search(r"\]\(/user_uploads/2/ab/(\d+)/", text)
        note = await self.say(
            room,
            text,
            author=self.bot,
            thread=topic if len(topic) <= 60 else f"{topic[:57]}...",
            file=link[1] if link else "",
            queue_id=form.get("queue_id"),
            local_id=form.get("local_id"),
        )
        return success(id=int(note.id))

    def _note(self, request):
        if note := self.living(request.match_info["id"]):
            return note
        raise error("Invalid message(s)")

    async def _get(self, request):
        return success(message=self.message(self._note(request), as_html=True))

    async def _edit(self, request):
        note = self._note(request)
        if time.time() - note.at / 1000 > self.edit_limit_s:
            raise error("The time limit for editing this message has passed")
        note.versions.append(self._normalized((await request.post())["content"]))
        return success()

    async def _delete(self, request):
        self._note(request).deleted = True
        return success()

    async def _typing(self, request):
        form = await request.post()
        self._room_for(json.loads(form["stream_id" if form.get("type") == "stream" else "to"]))
        return success()

    async def _upload(self, request):
        [part] = (await request.post()).values()
        path = self._path(await self.keep_upload(part))
        return success(url=path, uri=path)

    async def _download(self, request):
        return web.Response(body=self.files[request.match_info["id"]][2])
