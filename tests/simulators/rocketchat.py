"""Rocket.Chat's REST API and its DDP socket, for one bot."""

import re
from datetime import UTC, datetime

from aiohttp import web

from tests.simulators.hooked import ApiError, units
from tests.simulators.teamchat import TeamChat

TOKEN = "rocketchat-token-0123456789"

# A subset of the client's grammar. A backslash is no escape inside emphasis.
_MARKUP = re.compile(
    r"(https?://\w+\.\S+)|"
    r"\\([*_~`#.])|([A-Za-z0-9]+__?)|^```[\w.-]*\n((?s:.*?))\n```|`([^`\n]+)`|^> ?|^#{1,4} "
    r"|\*{1,2}([^*\n]+)\*{1,2}|_{1,2}([^_\n]+)_{1,2}|~{1,2}([^~\n]+)~{1,2}|\|\|(.+?)\|\|"
    r"|\[([^\]\n]*)\]\(\S+?\)|<https?:[^|\s]+\|([^>]+)>",
    re.MULTILINE,
)


def failure(message, kind=None, status=400):
    said = {"error": f"{message} [{kind}]", "errorType": kind} if kind else {"error": message}
    return ApiError(status, {"success": False} | (said if message else {}))


def _iso(milliseconds):
    at = datetime.fromtimestamp(milliseconds / 1000, UTC)
    return at.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _milliseconds(iso):
    return datetime.fromisoformat(iso).timestamp() * 1000


class RocketChatSimulator(TeamChat):
    bot, ada, other_bot = "botUserId12345678", "adaUserId12345678", "cyUserId123456789"

    def __init__(self):
        super().__init__()
        self.names = {self.bot: "postgate", self.ada: "ada", self.other_bot: "cy"}
        self.settings = {"Message_MaxAllowedSize": 5000, "Message_AllowEditing": True}
        self.not_joined = set()
        self.pongs = 0

    def routes(self):
        api = (
            ("GET", "me", self._me),
            ("GET", "users.info", self._user_info),
            ("GET", "rooms.get", self._rooms),
            ("GET", "rooms.info", self._room_info),
            ("GET", "settings.public", self._settings),
            ("GET", "chat.getMessage", self._get),
            ("GET", "chat.syncMessages", self._sync),
            ("POST", "chat.sendMessage", self._send),
            ("POST", "chat.update", self._update),
            ("POST", "chat.delete", self._delete),
            ("POST", "rooms.media/{room}", self._upload),
            ("POST", "rooms.mediaConfirm/{room}/{file}", self._confirm),
        )
        return [
            web.get("/websocket", self._socket),
            web.get("/file-upload/{id}/{name}", self._download),
            *(web.route(method, f"/api/v1/{path}", handler) for method, path, handler in api),
        ]

    async def authorise(self, request):
        given = request.headers.get("x-user-id"), request.headers.get("x-auth-token")
        if request.path != "/websocket" and given != (self.bot, TOKEN):
            raise ApiError(401, {"status": "error", "message": "You must be logged in to do this."})

    def visible(self, text):
        return _MARKUP.sub(lambda found: found[found.lastindex] if found.lastindex else "", text)

    def mentioned(self, text):
        without_links = re.sub(r"\[[^\]]*\]\([^)]+\)", "", text)
        return re.findall(r"(?:^|[\s>*_~])@(ada|all|here)\b", without_links)

    def message(self, note, date=_iso):
        message = {
            "_id": note.id,
            "rid": note.room,
            "msg": note.text,
            "u": {"_id": note.author, "username": self.names[note.author]},
            "ts": date(note.at),
            "_updatedAt": date(note.changed_at or note.at),
        }
        if note.thread:
            message["tmid"] = note.thread
        if len(note.versions) > 1:
            message["editedAt"] = date(note.changed_at)
        if note.file:
            name, media_type, data = self.files[note.file]
            file = {"_id": note.file, "name": name, "type": media_type, "size": len(data)}
            thumbnail = [file | {"_id": "thumbnail"}] * media_type.startswith("image/")
            message |= {"file": file, "files": [file, *thumbnail]}
        return message | note.fields

    def _room(self, id):
        direct = {"t": "d", "uids": [self.ada, self.bot]}
        return {"_id": id} | (direct if self.rooms[id] else {"t": "c"})

    async def announce(self, note):
        message = self.message(note, lambda at: {"$date": at})
        place = {
            "roomParticipant": note.room not in self.not_joined,
            "roomType": self._room(note.room)["t"],
        }
        fields = {"eventName": "__my_messages__", "args": [message, place]}
        await self.broadcast(
            {"msg": "changed", "collection": "stream-room-messages", "id": "id", "fields": fields}
        )

    async def share(self, room, file):
        await self.say(room, "", file=file)

    async def react(self, note, emoji):
        name = {"👍": ":+1:", "👎": ":thumbsdown:"}[emoji]
        note.fields.setdefault("reactions", {})[name] = {"usernames": ["ada"]}
        note.touch()
        await self.announce(note)

    async def _socket(self, request):
        socket, logged_in = web.WebSocketResponse(), False
        await socket.prepare(request)
        async for data in socket:
            match frame := data.json():
                case {"msg": "connect", "version": "1"}:
                    await socket.send_json({"msg": "connected", "session": "session"})
                    await socket.send_json({"msg": "ping"})
                case {"msg": "pong"}:
                    self.pongs += 1
                case {"msg": "method", "method": "login", "params": [{"resume": token}]}:
                    refusal = {"error": {"error": 403, "reason": "You've been logged out"}}
                    logged_in = token == TOKEN
                    result = {"result": {"id": self.bot}} if logged_in else refusal
                    await socket.send_json({"msg": "result", "id": frame["id"], **result})
                case {"msg": "sub", "params": ["__my_messages__", _]} if logged_in:
                    self.sockets.add(socket)
                    await socket.send_json({"msg": "ready", "subs": [frame["id"]]})
                case {"msg": "sub"}:
                    await socket.send_json({"msg": "nosub", "id": frame["id"]})
        self.sockets.discard(socket)
        return socket

    def _user(self, id):
        return {"_id": id, "username": self.names[id], "type": "user" if id == self.ada else "bot"}

    async def _me(self, request):
        return self._user(self.bot) | {"roles": ["bot"], "success": True}

    async def _user_info(self, request):
        for id, name in self.names.items():
            if request.query.get("userId") == id or request.query.get("username") == name:
                return {"user": self._user(id), "success": True}
        raise failure("User not found.")

    async def _rooms(self, request):
        rooms = [self._room(id) for id in self.rooms if id not in self.not_joined]
        return {"update": rooms, "remove": [], "success": True}

    async def _room_info(self, request):
        return {"room": self._room(request.query["roomId"]), "success": True}

    async def _settings(self, request):
        listed = [{"_id": id, "value": value} for id, value in self.settings.items()]
        return {"settings": listed, "success": True}

    def _one(self, note):
        return {"message": self.message(note), "success": True}

    async def _get(self, request):
        if note := self.living(request.query["msgId"]):
            return self._one(note)
        raise failure("")

    def _require_room(self, room):
        if room not in self.rooms:
            raise failure("Not allowed", "error-not-allowed")

    def _require_fit(self, text):
        if units(text) > self.settings["Message_MaxAllowedSize"]:
            raise failure("Message size exceeds the limit", "error-message-size-exceeded")

    async def _sync(self, request):
        self._require_room(room := request.query["roomId"])
        since = _milliseconds(request.query["lastUpdate"])
        notes = [note for note in self.history(room)[::-1] if (note.changed_at or note.at) > since]
        return {"result": {"updated": [*map(self.message, notes)], "deleted": []}, "success": True}

    async def _send(self, request):
        body = await request.json()
        message = body["message"]
        self._require_room(message["rid"])
        self._require_fit(message["msg"])
        if self.living(message.get("_id")):
            raise failure("Cannot read properties of undefined (reading 'u')")
        links = body.get("previewUrls", re.findall(r"https?://\S+", message["msg"]))
        note = await self.say(
            message["rid"],
            message["msg"],
            author=self.bot,
            thread=message.get("tmid", ""),
            id=message.get("_id", ""),
            urls=[{"url": link} for link in links],
        )
        return self._one(note)

    def _note(self, body):
        if note := self.living(body["msgId"]):
            return note
        raise failure(f'No message found with the id of "{body["msgId"]}".')

    async def _update(self, request):
        note = self._note(body := await request.json())
        self._require_fit(body["text"])
        if not self.settings["Message_AllowEditing"]:
            raise failure("Message editing not allowed", "error-action-not-allowed")
        note.versions.append(body["text"])
        note.touch()
        await self.announce(note)
        return self._one(note)

    async def _delete(self, request):
        note = self._note(await request.json())
        note.deleted = True
        return {"_id": note.id, "ts": str(note.at), "success": True}

    async def _upload(self, request):
        self._require_room(request.match_info["room"])
        id = await self.keep_upload((await request.post())["file"])
        return {"file": {"_id": id, "url": f"/file-upload/{id}/file"}, "success": True}

    async def _confirm(self, request):
        room, file = request.match_info["room"], request.match_info["file"]
        if file not in self.files:
            raise failure("Invalid file", "invalid-file")
        thread = (await request.json()).get("tmid", "")
        return self._one(await self.say(room, "", author=self.bot, thread=thread, file=file))

    async def _download(self, request):
        return web.Response(body=self.files[request.match_info["id"]][2])
