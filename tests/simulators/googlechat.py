"""Google Chat as an app meets it: Google's tokens, the published keys and the Chat API."""

import itertools
import json
import re
from datetime import UTC, datetime

import jwt
from aiohttp import web
from cryptography.hazmat.primitives import serialization

from tests.simulators.hooked import ApiError, Delivery, HookedSimulator
from tests.simulators.signing import Signer, private_key

PROJECT_NUMBER = "123456789012"
ENDPOINT = "https://gateway.example/hooks/chat"
CHAT = "chat@system.gserviceaccount.com"
ADD_ON = f"service-{PROJECT_NUMBER}@gcp-sa-gsuiteaddons.iam.gserviceaccount.com"
ADA = {"name": "users/1001", "displayName": "Ada", "type": "HUMAN"}
MAX_BYTES = 32_000
MASKS = {
    "text": "text",
    "accessoryWidgets": "accessoryWidgets",
    "accessory_widgets": "accessoryWidgets",
}


def key_file(name="service account"):
    pem = private_key(name).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    email = "app@helper.iam.gserviceaccount.com"
    account = {"type": "service_account", "project_id": "helper", "client_email": email}
    return json.dumps(account | {"private_key": pem.decode()})


def error(code, status, message):
    return ApiError(code, {"error": {"code": code, "status": status, "message": message}})


def buttons_of(message):
    return [
        b for each in message.get("accessoryWidgets", ()) for b in each["buttonList"]["buttons"]
    ]


class GoogleChatSimulator(HookedSimulator):
    add_on = False

    def __init__(self, hook_url=""):
        super().__init__(hook_url)
        id_token = {"iss": "https://accounts.google.com", "aud": ENDPOINT, "email_verified": True}
        own_token = {"iss": CHAT, "aud": PROJECT_NUMBER}
        self.signer = Signer(id_token | {"email": ADD_ON} if self.add_on else own_token)
        self.tokens = []
        self.spaces = set()
        self.versions = {}  # by message name
        self.deleted = set()
        self.request_ids = {}
        self._client_names = {}
        self._ids = itertools.count(1)

    def routes(self):
        space = "/v1/{space:spaces/[^/]+}"
        message = "/v1/{name:spaces/[^/]+/messages/[^/]+}"
        return [
            web.post("/token", self._issue),
            web.get("/keys", self.signer.key_set),
            web.get("/v1/spaces", self._list_spaces),
            web.get(space, self._get_space),
            web.post(f"{space}/messages", self._create),
            web.get(message, self._get),
            web.patch(message, self._update),
            web.put(message, self._update),
            web.delete(message, self._delete),
            web.get("/v1/media/{name:.+}", self._download),
        ]

    async def authorise(self, request):
        token = request.headers.get("authorization", "").removeprefix("Bearer ")
        if request.path.startswith("/v1/") and token not in self.tokens:
            raise error(401, "UNAUTHENTICATED", "Request had invalid authentication credentials.")

    async def _issue(self, request):
        form = await request.post()
        key, audience = (
            private_key("service account").public_key(),
            "https://oauth2.googleapis.com/token",
        )
        try:
            claims = jwt.decode(
                form["assertion"], jwt.Key.load(key, "RS256"), ["RS256"], audience=audience
            )
        except jwt.PyJWTError:
            said = {"error": "invalid_grant", "error_description": "Invalid JWT Signature."}
            raise ApiError(400, said) from None
        if form["grant_type"] != "urn:ietf:params:oauth:grant-type:jwt-bearer":
            raise ApiError(400, {"error": "unsupported_grant_type"})
        if claims["scope"] != "https://www.googleapis.com/auth/chat.bot":
            raise ApiError(400, {"error": "invalid_scope"})
        self.tokens.append(f"ya29.token-{next(self._ids)}")
        return {"access_token": self.tokens[-1], "expires_in": 3599, "token_type": "Bearer"}

    async def _list_spaces(self, request):
        return {"spaces": [{"name": name} for name in self.spaces]} if self.spaces else {}

    async def _get_space(self, request):
        if (space := request.match_info["space"]) not in self.spaces:
            raise error(403, "PERMISSION_DENIED", "This Chat app is not a member of this space.")
        return {"name": space}

    async def _checked(self, request):
        message = await request.json()
        if len(json.dumps(message, ensure_ascii=False).encode()) > MAX_BYTES:
            raise error(400, "INVALID_ARGUMENT", "The message is too long.")
        if not message.get("text"):
            raise error(400, "INVALID_ARGUMENT", "Message cannot be empty.")
        return message

    async def _create(self, request):
        space, query = (await self._get_space(request))["name"], request.query
        message = await self._checked(request)
        if name := self.request_ids.get(query.get("requestId", "")):
            return message | {"name": name}
        name = f"{space}/messages/m{next(self._ids)}.x"
        if client_id := query.get("messageId"):
            if not re.fullmatch(r"client-[a-z0-9-]{1,56}", client_id):
                raise error(400, "INVALID_ARGUMENT", "Invalid message ID.")
            if self._client_names.setdefault(f"{space}/messages/{client_id}", name) != name:
                raise error(409, "ALREADY_EXISTS", "A message with this ID already exists.")
        if "requestId" in query:
            self.request_ids[query["requestId"]] = name
        replies = "messageReplyOption" in query and "thread" in message
        self.posted[space, message["thread"]["name"] if replies else ""].append(name)
        self.versions[name] = [message | {"name": name, "threadReply": replies}]
        return self.versions[name][-1]

    async def _get(self, request):
        name = self._client_names.get(request.match_info["name"], request.match_info["name"])
        if name not in self.versions or name in self.deleted:
            raise error(404, "NOT_FOUND", "Message not found.")
        return self.versions[name][-1]

    async def _update(self, request):
        old, new = await self._get(request), await self._checked(request)
        paths = request.query.get("updateMask", "").split(",")
        if not set(paths) <= set(MASKS):
            raise error(400, "INVALID_ARGUMENT", "Unsupported path name in message field mask.")
        changes = {MASKS[path]: new.get(MASKS[path], []) for path in paths}
        self.versions[old["name"]].append(old | changes | {"markupSyntax": new.get("markupSyntax")})
        return await self._get(request)

    async def _delete(self, request):
        self.deleted.add((await self._get(request))["name"])
        return {}

    async def _download(self, request):
        if request.query.get("alt") != "media":
            return {"resourceName": request.match_info["name"]}
        return web.Response(body=self.files[request.match_info["name"]])

    def event(self, kind, space, message, parameters=None):
        self.spaces.add(space)
        where = {"name": space, "spaceType": "SPACE", "spaceThreadingState": "THREADED_MESSAGES"}
        if space.startswith("spaces/DM"):
            where["spaceType"] = "DIRECT_MESSAGE"
        who = {"user": ADA, "eventTime": datetime.now(UTC).isoformat().replace("+00:00", "Z")}
        payload = {"space": where, "message": message}
        common = {"hostApp": "CHAT"} | ({"parameters": parameters} if parameters else {})
        event = {"type": kind, "common": common} | who | payload
        if self.add_on:
            field = "buttonClickedPayload" if kind == "CARD_CLICKED" else "messagePayload"
            event = {"commonEventObject": common, "chat": who | {field: payload}}
        body = json.dumps(event).encode()
        return self.deliver(Delivery(self.hook_url, self.signer.headers(), body, 3))

    def say(self, space, text, *, thread="", **fields):
        """Outside a direct chat an app hears only what mentions it."""
        id, mentions = next(self._ids), not space.startswith("spaces/DM")
        message = {
            "name": f"{space}/messages/m{id}.x",
            "sender": ADA,
            "text": "@Helper " * mentions + text,
            "argumentText": " " * mentions + text,
            "thread": {"name": thread or f"{space}/threads/t{id}"},
            "threadReply": bool(thread),
        }
        return self.event("MESSAGE", space, message | fields)

    def share(self, space, name, media_type, data):
        resource = f"ClxjaGF0/{next(self._ids)}+Q=="
        self.files[resource] = data
        attachment = {"contentName": name, "contentType": media_type, "source": "UPLOADED_CONTENT"}
        attachment["attachmentDataRef"] = {"resourceName": resource}
        return self.say(space, "", attachment=[attachment])

    def press(self, space, label, thread=""):
        message = self.versions[self.posted[space, thread][-1]][-1]
        [action] = [b["onClick"]["action"] for b in buttons_of(message) if b["text"] == label]
        assert not self.add_on or action["function"] == ENDPOINT, "an add-on's button calls a URL"
        parameters = {each["key"]: each["value"] for each in action["parameters"]}
        return self.event("CARD_CLICKED", space, message, parameters)


class AddOnSimulator(GoogleChatSimulator):
    add_on = True
