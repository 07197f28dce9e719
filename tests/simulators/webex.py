"""The Webex API as a bot meets it. A webhook is tried once."""

import hmac
import itertools
import json
import time
from datetime import UTC, datetime
from email.utils import formatdate

from aiohttp import web

from tests.simulators import commonmark
from tests.simulators.hooked import ApiError, Delivery, HookedSimulator

TOKEN = "ZjM0Yz-bot-token_PF84_1eb65fdf"
BOT = {"id": "person-bot", "type": "bot", "displayName": "Helper Bot", "nickName": "Helper"}
BOT["emails"] = ["helper@webex.bot"]
ADA = {"personId": "person-ada", "personEmail": "ada@example.com"}
MAX_BYTES = 7439
MAX_EDITS = 10


def error(status, message):
    body = {"message": message, "errors": [{"description": message}], "trackingId": "ROUTER_1"}
    return ApiError(status, body)


class WebexSimulator(HookedSimulator):
    def __init__(self, hook_url=""):
        super().__init__(hook_url)
        self.rooms = {}
        self.messages = {}  # by id, oldest first
        self.versions = {}  # the Markdown of the bot's messages
        self.deleted = set()
        self.scanning = set()  # file ids
        self.hooks = {}
        self.clock_lead_s = 0
        self._ids = itertools.count(1)

    def routes(self):
        return [
            web.get("/v1/people/me", self._me),
            web.get("/v1/rooms", self._list_rooms),
            web.get("/v1/rooms/{id}", self._get_room),
            web.get("/v1/messages", self._list),
            web.post("/v1/messages", self._create),
            web.get("/v1/messages/{id}", self._get),
            web.put("/v1/messages/{id}", self._edit),
            web.delete("/v1/messages/{id}", self._delete),
            web.get("/v1/contents/{id}", self._download),
            web.get("/v1/webhooks", self._list_hooks),
            web.post("/v1/webhooks", self._save_hook),
            web.put("/v1/webhooks/{id}", self._save_hook),
        ]

    async def authorise(self, request):
        if request.headers.get("authorization") != f"Bearer {TOKEN}":
            raise error(401, "The request requires a valid access token.")

    def _paged(self, request, items):
        start = int(request.query.get("cursor", 0))
        end = start + int(request.query.get("max", 50))
        headers = {"date": formatdate(time.time() + self.clock_lead_s, usegmt=True)}
        if end < len(items):
            headers["link"] = f'<{request.url.update_query(cursor=end)}>; rel="next"'
        return web.json_response({"items": items[start:end]}, headers=headers)

    async def _me(self, request):
        return BOT

    def _room(self, id):
        if id not in self.rooms:
            raise error(404, "Could not find a room with provided ID.")
        return self.rooms[id]

    async def _get_room(self, request):
        return self._room(request.match_info["id"])

    async def _list_rooms(self, request):
        rooms = list(self.rooms.values())
        if request.query.get("sortBy") == "lastactivity":
            rooms.sort(key=lambda room: room["lastActivity"], reverse=True)
        return self._paged(request, rooms)

    async def _list(self, request):
        room, mentions = self._room(request.query["roomId"]), "mentionedPeople" in request.query
        if room["type"] == "group" and not mentions:
            raise error(403, "Failed to get activity.")
        if mentions and int(request.query.get("max", 50)) > 100:
            raise error(400, "max cannot exceed 100 with mentionedPeople.")
        listed = [
            message
            for message in reversed(self.messages.values())
            if message["roomId"] == room["id"]
            and message["id"] not in self.deleted
            and (not mentions or BOT["id"] in message.get("mentionedPeople", ()))
        ]
        return self._paged(request, listed)

    def _written(self, body):
        markdown = body.get("markdown", "")
        if len(markdown.encode()) > MAX_BYTES:
            raise error(400, "Unable to post message to room: message length limit exceeded.")
        if not markdown and "files" not in body:
            raise error(400, "One of the following must be non-empty: text, file, or meetingId")
        text = commonmark.read(markdown, soft_break=" ").text
        return {"markdown": markdown, "text": text} if markdown else {}

    async def _create(self, request):
        is_json = request.content_type == "application/json"
        body = await (request.json() if is_json else request.post())
        self._room(body["roomId"])
        fields = self._written(body) | {"personId": BOT["id"], "personEmail": BOT["emails"][0]}
        if parent := body.get("parentId"):
            if parent not in self.messages or "parentId" in self.messages[parent]:
                raise error(400, "Cannot reply to a reply.")
            fields["parentId"] = parent
        if "files" in body:
            file = body["files"]
            with file.file:
                fields["files"] = [self.keep(file.filename, file.content_type, file.file.read())]
        message = self.add(body["roomId"], **fields)
        self.versions[message["id"]] = [message.get("markdown", "")]
        self.notify(message)
        return message

    async def _get(self, request):
        id = request.match_info["id"]
        if id not in self.messages or id in self.deleted:
            raise error(404, "Unable to get message.")
        return self.messages[id]

    async def _edit(self, request):
        message, body = await self._get(request), await request.json()
        if body.get("roomId") != message["roomId"]:
            raise error(400, "roomId cannot be null")
        if "files" in message:
            raise error(400, "Editing a message with files is currently unsupported.")
        if len(self.versions[message["id"]]) > MAX_EDITS:
            raise error(400, "The edit limit has been reached.")
        message |= self._written(body)
        self.versions[message["id"]].append(message["markdown"])
        return message

    async def _delete(self, request):
        self.deleted.add((await self._get(request))["id"])
        return web.Response(status=204)

    async def _download(self, request):
        if request.match_info["id"] in self.scanning:
            return web.Response(status=423, headers={"retry-after": "15"})
        name, media_type, data = self.files[request.match_info["id"]]
        headers = {"content-disposition": f'attachment; filename="{name}"'}
        return web.Response(body=data, content_type=media_type, headers=headers)

    async def _list_hooks(self, request):
        return self._paged(request, list(self.hooks.values()))

    async def _save_hook(self, request):
        body, id = await request.json(), request.match_info.get("id")
        if not {"name", "targetUrl", *(() if id else ("resource", "event"))} <= set(body):
            raise error(400, "A required field is missing.")
        id = id or f"hook-{next(self._ids)}"
        self.hooks[id] = self.hooks.get(id, {"id": id, "status": "active"}) | body
        return self.hooks[id]

    def keep(self, name, media_type, data):
        id = f"file-{next(self._ids)}"
        self.files[id] = name, media_type, data
        return f"{self.public_url}/v1/contents/{id}"

    def add(self, room, **fields):
        now = datetime.fromtimestamp(time.time() + self.clock_lead_s, UTC)
        created = now.isoformat(timespec="milliseconds").replace("+00:00", "Z")
        kind = "direct" if room.startswith("direct") else "group"
        self.rooms[room] = {"id": room, "type": kind, "lastActivity": created}
        message = {"id": f"message-{next(self._ids)}", "roomId": room, "roomType": kind}
        self.messages[message["id"]] = message | {"created": created} | ADA | fields
        return self.messages[message["id"]]

    def notify(self, message):
        data = {name: value for name, value in message.items() if name not in ("text", "markdown")}
        for hook in self.hooks.values():
            if (hook["status"], hook["resource"], hook["event"]) == (
                "active",
                "messages",
                "created",
            ):
                notice = {"id": hook["id"], "resource": "messages", "event": "created"}
                body = json.dumps(notice | {"data": data}).encode()
                signature = hmac.new(hook["secret"].encode(), body, "sha1").hexdigest()
                self.deliver(Delivery(hook["targetUrl"], {"x-spark-signature": signature}, body, 1))

    def say(self, room, text, **fields):
        """In a group a bot hears only what mentions it."""
        if not room.startswith("direct"):
            text, fields = f"Helper {text}", {"mentionedPeople": [BOT["id"]]} | fields
        message = self.add(room, text=text, **fields)
        self.notify(message)
        return message
