"""Mattermost's API version 4 and its WebSocket, for one bot."""

import json
import re
import time

from aiohttp import web
from markdown_it import MarkdownIt

from tests.simulators import commonmark
from tests.simulators.hooked import ApiError
from tests.simulators.teamchat import TeamChat

TOKEN = "mattermosttoken0123456789ab"
OK = {"status": "OK"}


def error(status, id):
    return ApiError(status, {"id": id, "message": "It did not work.", "status_code": status})


FORBIDDEN = (403, "api.context.permissions.app_error")


class MattermostSimulator(TeamChat):
    bot, ada, other_bot = "b" * 26, "a" * 26, "c" * 26

    def __init__(self):
        super().__init__()
        self.names = {self.bot: "postgate", self.ada: "ada", self.other_bot: "cy"}
        self.pending = {}  # pending_post_id: post id, when it is forgotten
        self.config = {"MaxPostSize": "16383", "PostEditTimeLimit": "-1"}

    def routes(self):
        return [
            web.route(method, f"/api/v4/{path}", handler)
            for method, path, handler in (
                ("GET", "websocket", self._socket),
                ("GET", "config/client", self._config),
                ("GET", "users/me/channels", self._channels),
                ("GET", "users/{id}", self._user),
                ("POST", "users/{id}/typing", self._typing),
                ("GET", "channels/{id}/posts", self._history),
                ("POST", "posts", self._create),
                ("GET", "posts/{id}", self._get),
                ("PUT", "posts/{id}/patch", self._patch),
                ("DELETE", "posts/{id}", self._delete),
                ("POST", "files", self._upload),
                ("GET", "files/{id}", self._download),
            )
        ]

    @web.middleware
    async def _guard(self, request, handler):
        reply = await super()._guard(request, handler)
        if reply.content_type == "application/json":
            reply.charset = None  # the server names none, and clients rely on that
        return reply

    async def authorise(self, request):
        if not request.path.endswith("/websocket") and not self._has_token(request):
            raise error(401, "api.context.session_expired.app_error")

    def _has_token(self, request):
        return request.headers.get("authorization", "").lower() == f"bearer {TOKEN}"

    def visible(self, text):
        return commonmark.read(text).text

    def mentioned(self, text):
        inline = [child for token in MarkdownIt().parse(text) for child in token.children or ()]
        prose = " ".join(token.content for token in inline if token.type == "text")
        words = {part.strip("_") for part in re.findall(r"[\w@]+", prose.lower())}
        return sorted(words & {"@ada", "@all", "@channel", "@here"})

    def post(self, note):
        files = [self._file_info(note.file)] if note.file else []
        return {
            "id": note.id,
            "channel_id": note.room,
            "user_id": note.author,
            "root_id": note.thread,
            "create_at": note.at,
            "message": note.text,
            "type": note.fields.get("type", ""),
            "props": note.fields.get("props"),
            "file_ids": [file["id"] for file in files] or None,
            "metadata": {"files": files} if files else {},
        }

    def _file_info(self, id):
        name, media_type, data = self.files[id]
        return {"id": id, "name": name, "mime_type": media_type, "size": len(data)}

    def _type(self, room):
        return "D" if self.rooms[room] else "O"

    async def announce(self, note, event="posted"):
        data = {"post": json.dumps(self.post(note)), "channel_type": self._type(note.room)}
        await self.broadcast({"event": event, "data": data, "seq": 1})

    async def share(self, room, file):
        await self.say(room, "", file=file)

    async def react(self, note, emoji):
        name = {"👍": "+1", "👎": "-1_dark_skin_tone"}[emoji]
        added = {"user_id": self.ada, "post_id": note.id, "emoji_name": name, "create_at": note.at}
        await self.broadcast({"event": "reaction_added", "data": {"reaction": json.dumps(added)}})

    async def _socket(self, request):
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        if not self._has_token(request):
            challenge = await socket.receive_json(timeout=5)
            if challenge["data"]["token"] != TOKEN:
                return socket
        self.sockets.add(socket)
        await socket.send_json({"event": "hello", "data": {"server_version": "10"}, "seq": 0})
        async for _ in socket:
            pass
        self.sockets.discard(socket)
        return socket

    async def _config(self, request):
        return self.config

    async def _channels(self, request):
        if not self.rooms:
            none = error(404, "app.channel.get_channels.not_found.app_error")
            return web.Response(text=f"[{json.dumps(none.body)}", content_type="application/json")
        latest = {note.room: note.at for note in self.notes.values()}
        return web.json_response(
            [{"id": x, "type": self._type(x), "last_post_at": latest.get(x, 0)} for x in self.rooms]
        )

    async def _user(self, request):
        id = self.bot if request.match_info["id"] == "me" else request.match_info["id"]
        return {"id": id, "username": self.names[id], "is_bot": id != self.ada, "roles": ""}

    async def _typing(self, request):
        self._require_member((await request.json())["channel_id"])
        return OK

    def _require_member(self, room):
        if room not in self.rooms:
            raise error(*FORBIDDEN)

    def _require_fit(self, text):
        if len(text) > int(self.config["MaxPostSize"]):
            raise error(400, "model.post.is_valid.message_length.app_error")

    async def _history(self, request):
        self._require_member(room := request.match_info["id"])
        size = min(int(request.query.get("per_page", 60)), 200)
        notes = self.history(room)[::-1][int(request.query.get("page", 0)) * size :][:size]
        roots = [self.notes[note.thread] for note in notes if note.thread]
        posts = {note.id: self.post(note) for note in roots + notes}
        return {"order": [note.id for note in notes], "posts": posts}

    async def _create(self, request):
        post = await request.json()
        self._require_member(post["channel_id"])
        first, until = self.pending.get(key := post.get("pending_post_id"), ("", 0))
        if key and time.monotonic() < until:
            return web.json_response(self.post(self.notes[first]), status=201)
        self._require_fit(post["message"])
        if (root := post.get("root_id", "")) and not self.living(root):
            raise error(400, "api.post.create_post.root_id.app_error")
        note = await self.say(
            post["channel_id"],
            post["message"],
            author=self.bot,
            thread=root,
            file=next(iter(post.get("file_ids", ())), ""),
            props=post.get("props", {}) | {"from_bot": "true"},
        )
        self.pending[key] = note.id, time.monotonic() + 30
        return web.json_response(self.post(note), status=201)

    def _note(self, request, missing=(404, "app.post.get.app_error")):
        if note := self.living(request.match_info["id"]):
            return note
        raise error(*missing)

    async def _get(self, request):
        return self.post(self._note(request))

    async def _patch(self, request):
        note, text = self._note(request, FORBIDDEN), (await request.json())["message"]
        self._require_fit(text)
        if 0 <= int(self.config["PostEditTimeLimit"]) < time.time() - note.at / 1000:
            raise error(400, "api.post.update_post.permissions_time_limit.app_error")
        note.versions.append(text)
        await self.announce(note, "post_edited")
        return self.post(note)

    async def _delete(self, request):
        self._note(request).deleted = True
        return OK

    async def _upload(self, request):
        form = await request.post()
        self._require_member(form["channel_id"])
        info = self._file_info(await self.keep_upload(form["files"]))
        return web.json_response({"file_infos": [info], "client_ids": []}, status=201)

    async def _download(self, request):
        return web.Response(body=self.files[request.match_info["id"]][2])
