"""The server API's methods."""

import secrets
import time
from collections import defaultdict

from aiohttp import web

from tests.simulators.feishu.chats import (
    APP_ID,
    APP_SECRET,
    BOT,
    NAMES,
    ApiError,
    Message,
    checked_content,
    is_direct,
)
from tests.simulators.feishu.events import SERVICE

SEND, READ, UPLOAD = "im:message:send_as_bot", "im:message:readonly", "im:resource"
ALL_GROUP_MESSAGES = "im:message.group_msg"
SCOPES = {SEND, READ, UPLOAD, ALL_GROUP_MESSAGES}
SCOPES |= {"im:message.p2p_msg:readonly", "im:message.group_at_msg:readonly"}
MESSAGES = "/open-apis/im/v1/messages"


class Api:
    """With `rate_limited`, a chat takes five sends a second and a card five edits."""

    def __init__(self, events, rate_limited):
        self.events, self.rate_limited = events, rate_limited
        self.messages = {}
        self.files = {}  # key: name, media type, bytes
        self.scopes = set(SCOPES)
        self.tokens = set()
        self.issued = []
        self.returns_cards_as_sent = True
        self._uuids = {}
        self._calls = defaultdict(list)

    def application(self):
        app = web.Application(client_max_size=40_000_000)
        app.router.add_get("/ws/v2", self.events.serve_socket)
        for method, path, handler, scope in (
            ("POST", "/open-apis/auth/v3/tenant_access_token/internal", self._token, None),
            ("POST", "/callback/ws/endpoint", self._endpoint, None),
            ("GET", "/open-apis/bot/v3/info", self._bot, ""),
            ("GET", "/open-apis/application/v6/scopes", self._scopes, ""),
            ("POST", MESSAGES, self._send, SEND),
            ("POST", MESSAGES + "/{id}/reply", self._send, SEND),
            ("PATCH", MESSAGES + "/{id}", self._patch, SEND),
            ("DELETE", MESSAGES + "/{id}", self._recall, SEND),
            ("GET", MESSAGES, self._list, READ),
            ("GET", MESSAGES + "/{id}", self._get, READ),
            ("GET", MESSAGES + "/{id}/resources/{key}", self._download, READ),
            ("POST", "/open-apis/im/v1/{kind:image|file}s", self._upload, UPLOAD),
        ):
            app.router.add_route(method, path, self._guarded(handler, scope))
        return app

    def _guarded(self, handler, scope):
        async def handle(request):
            try:
                token = request.headers.get("authorization", "").removeprefix("Bearer ")
                if scope is not None and token not in self.tokens:
                    raise ApiError(99991663, f"Invalid access token for authorization: {token}")
                if scope and scope not in self.scopes:
                    raise ApiError(99991672, f"Access denied. This scope is required: [{scope}]")
                result = await handler(request)
            except ApiError as error:
                body = {"code": error.code, "msg": error.words}
                return web.json_response(body, status=error.status, headers=error.headers)
            if isinstance(result, web.Response):
                return result
            return web.json_response({"code": 0, "msg": "success", **result})

        return handle

    async def _token(self, request):
        body = await request.json()
        if (body.get("app_id"), body.get("app_secret")) != (APP_ID, APP_SECRET):
            raise ApiError(10014, "app secret invalid", status=200)
        if not self.tokens:
            self.issued.append(f"t-{secrets.token_hex(16)}")
            self.tokens.add(self.issued[-1])
        return {"tenant_access_token": self.issued[-1], "expire": 7200}

    async def _endpoint(self, request):
        body = await request.json()
        if (body.get("AppID"), body.get("AppSecret")) != (APP_ID, APP_SECRET):
            raise ApiError(514, "auth failed", status=200)
        url = f"ws://{request.host}/ws/v2?device_id=1&service_id={SERVICE}"
        return {"data": {"URL": url, "ClientConfig": self.events.config}}

    async def _bot(self, request):
        return {"bot": {"activate_status": 2, "app_name": NAMES[BOT], "open_id": BOT}}

    async def _scopes(self, request):
        scopes = [
            {"scope_name": name, "grant_status": 1 if name in self.scopes else 2} for name in SCOPES
        ]
        return {"data": {"scopes": [scope | {"scope_type": "tenant"} for scope in scopes]}}

    def _message(self, request):
        message = self.messages.get(request.match_info["id"])
        if message is None:
            raise ApiError(99992354, "The request you send is not a valid {open_message_id}")
        if message.deleted and request.method != "GET":
            raise ApiError(230011, "The message was withdrawn.")
        return message

    def _count(self, subject):
        now = time.monotonic()
        self._calls[subject] = [at for at in self._calls[subject] if at > now - 1]
        if self.rate_limited and len(self._calls[subject]) >= 5:
            raise ApiError(230020, "This operation triggers the frequency limit.")
        self._calls[subject].append(now)

    async def _send(self, request):
        body = await request.json()
        parent = self._message(request) if "id" in request.match_info else None
        chat = parent.chat if parent else body["receive_id"]
        prefix = {"chat_id": "oc_", "open_id": "ou_"}.get(request.query.get("receive_id_type"))
        if not (parent or (prefix and chat.startswith(prefix))):
            raise ApiError(230034, "The receive_id is invalid.")
        # The less helpful of the two readings: sends and replies do not share their uuids.
        uuid = (bool(parent), body.get("uuid") or secrets.token_hex())
        if (first := self._uuids.get(uuid)) and first.at > time.time() - 3600:
            return {"data": first.as_item()}
        self._count(chat)
        kind = body["msg_type"]
        content = checked_content(kind, body, request.content_length)
        if kind in ("image", "file") and content.get(f"{kind}_key") not in self.files:
            raise ApiError(230001, "Your request contains an invalid request parameter.")
        message = self._uuids[uuid] = Message(chat, BOT, kind, [content])
        if parent:
            message.reply_to(parent, body.get("reply_in_thread"))
        self.messages[message.id] = message
        return {"data": message.as_item()}

    async def _patch(self, request):
        message = self._message(request)
        if message.kind != "interactive" or message.sender != BOT:
            raise ApiError(230001, "This message is NOT a card.")
        if message.at < time.time() - 14 * 86400:
            raise ApiError(230031, "Message can only be modified within 14 days after sending.")
        self._count(message.id)
        body = await request.json()
        message.contents.append(checked_content(message.kind, body, request.content_length))
        return {"data": {}}

    async def _recall(self, request):
        message = self._message(request)
        if message.at < time.time() - 86400:
            raise ApiError(230009, "Message has expired when recall message.")
        message.deleted = True
        return {"data": {}}

    def _items(self, request, messages):
        as_sent = request.query.get("card_msg_content_type") == "user_card_content"
        return [each.as_item(as_sent and self.returns_cards_as_sent) for each in messages]

    async def _get(self, request):
        return {"data": {"items": self._items(request, [self._message(request)])}}

    async def _list(self, request):
        query, everything = request.query, self.messages.values()
        id, size = query["container_id"], int(query.get("page_size", 20))
        by_thread = query["container_id_type"] == "thread"
        if size > 50 or not id.startswith("omt_" if by_thread else "oc_"):
            raise ApiError(230001, "Your request contains an invalid request parameter.")
        if by_thread:
            found = [each for each in everything if each.thread == id]
        else:
            found = [m for m in everything if m.chat == id and not (m.thread and m.root)]
        if ALL_GROUP_MESSAGES not in self.scopes and not all(is_direct(m.chat) for m in found):
            raise ApiError(230027, f"Lack of necessary permissions, ext=need {ALL_GROUP_MESSAGES}")
        found = [each for each in found if each.at >= int(query.get("start_time", 0))]
        if query.get("sort_type") == "ByCreateTimeDesc":
            found.reverse()
        if token := query.get("page_token"):
            found = found[[each.id for each in found].index(token) :]
        more = {"page_token": found[size].id} if len(found) > size else {}
        return {
            "data": {"items": self._items(request, found[:size]), "has_more": bool(more)} | more
        }

    async def _download(self, request):
        key = request.match_info["key"]
        wanted = "image" if key.startswith("img_") else "file"
        if key not in str(self._message(request).contents) or request.query["type"] != wanted:
            raise ApiError(234003, "File not in message.")
        _, media_type, data = self.files[key]
        return web.Response(body=data, content_type=media_type)

    async def _upload(self, request):
        # lark-oapi gives the file's part no file name, so it is told by its field alone.
        kind, parts = request.match_info["kind"], await request.multipart()
        form = {}
        async for part in parts:
            if part.name == kind:
                media_type = part.headers.get("content-type", "application/octet-stream")
                data = bytes(await part.read())
            else:
                form[part.name] = await part.text()
        if not form.get(f"{kind}_type"):
            raise ApiError(234001, "Invalid request param.")
        if not data:
            raise ApiError(234010, "File's size can't be 0.")
        if len(data) > (10 if kind == "image" else 30) * 2**20:
            raise ApiError(234006, "The file size exceed the max value.")
        if kind == "image" and not data.startswith((b"\x89PNG", b"\xff\xd8", b"GIF8")):
            raise ApiError(234011, "Can't regonnize the image format.")
        key = self.keep(kind, form.get("file_name", "image"), media_type, data)
        return {"data": {f"{kind}_key": key}}

    def keep(self, kind, name, media_type, data):
        key = f"{'img' if kind == 'image' else 'file'}_v3_{secrets.token_hex(8)}"
        self.files[key] = (name, media_type, data)
        return key
