"""Microsoft Teams as a bot meets it: Entra's tokens, the published keys and the connector."""

import base64
import itertools
import json
import re
from html.parser import HTMLParser

from aiohttp import web

from tests.simulators.hooked import ApiError, Delivery, HookedSimulator, units
from tests.simulators.signing import Signer

APP_ID = "0b0e6f5c-4a57-4c0e-9d0a-7d2f1c9e8a11"
APP_SECRET = "Xy8Q~entra.client-secret"
TENANT = "5d1f3c2a-9b7e-4e61-8c55-2a6b0f4d7e90"
ISSUER = "https://api.botframework.com"
BOT = {"id": f"28:{APP_ID}", "name": "Helper"}
ADA = {"id": "29:1ada", "name": "Ada", "aadObjectId": "7c9e6679-7425-40de-944b-e07fc1f90ae7"}
MAX_BYTES = 100_000
TAGS = {"a", "blockquote", "br", "code", "em", "pre", "strike", "strong"}


def error(status, code, message):
    return ApiError(status, {"error": {"code": code, "message": message}})


class _Reader(HTMLParser):
    text = ""

    def handle_data(self, data):
        self.text += data

    def handle_starttag(self, tag, attributes):
        if tag not in TAGS:
            raise error(400, "BadArgument", f"The tag {tag} is not simulated")
        self.text += "\n" * (tag == "br")


def card_of(activity):
    attachments = activity.get("attachments", ())
    return next((each["content"] for each in attachments if "content" in each), None)


def visible_text(activity):
    if card := card_of(activity):
        return "\n".join(run["text"] for block in card["body"] for run in block["inlines"])
    if activity.get("textFormat") != "xml":
        return activity.get("text", "")
    reader = _Reader()
    reader.feed(activity["text"])
    reader.close()
    return reader.text


def picture_of(activity):
    for each in activity.get("attachments", ()):
        if "contentUrl" in each:
            data = base64.b64decode(each["contentUrl"].partition(";base64,")[2])
            return each["name"], each["contentType"], data
    return None


class TeamsSimulator(HookedSimulator):
    def __init__(self, hook_url=""):
        super().__init__(hook_url)
        self.signer = Signer({"iss": ISSUER, "aud": APP_ID}, endorsements=["msteams", "webchat"])
        self.tokens = []
        self.chats = set()
        self.versions = {}  # by activity id
        self.deleted = set()
        self.fetched_with = []  # the Authorization header of each download
        self._ids = itertools.count(1_700_000_000_000)

    def routes(self):
        conversation = "/{region}/v3/conversations/{conversation}"
        return [
            web.post("/{tenant}/oauth2/v2.0/token", self._issue),
            web.get("/v1/.well-known/keys", self.signer.key_set),
            web.post(f"{conversation}/activities", self._create),
            web.put(f"{conversation}/activities/{{id}}", self._update),
            web.delete(f"{conversation}/activities/{{id}}", self._delete),
            web.get(f"{conversation}/pagedmembers", self._members),
            web.get("/{region}/v3/attachments/{id}/views/original", self._download),
            web.get("/personal/download.aspx", self._download),
        ]

    async def authorise(self, request):
        token = request.headers.get("authorization", "").removeprefix("Bearer ")
        if "/v3/" in request.path and token not in self.tokens:
            raise ApiError(401, {"message": "Authorization has been denied for this request."})

    async def _issue(self, request):
        form = await request.post()
        if request.match_info["tenant"] != TENANT or form["scope"] != f"{ISSUER}/.default":
            raise ApiError(400, {"error": "invalid_request", "error_description": "AADSTS90002"})
        if (form["client_id"], form["client_secret"]) != (APP_ID, APP_SECRET):
            said = "AADSTS7000215: Invalid client secret provided."
            raise ApiError(401, {"error": "invalid_client", "error_description": said})
        self.tokens.append(f"entra-token-{next(self._ids)}")
        return {"token_type": "Bearer", "expires_in": 3599, "access_token": self.tokens[-1]}

    def _conversation(self, request):
        conversation = request.match_info["conversation"]
        if conversation.partition(";")[0] not in self.chats:
            raise error(404, "ConversationNotFound", "Conversation not found.")
        return conversation

    def _existing(self, request):
        id = request.match_info["id"]
        if id not in self.posted[self._conversation(request)]:
            raise error(404, "ActivityNotFoundInConversation", "Message does not exist.")
        if id in self.deleted:
            if request.method == "DELETE":
                raise error(404, "ActivityNotFoundInConversation", "Message does not exist.")
            raise error(403, "ServiceError", "Unknown")
        return id

    async def _checked(self, request):
        activity = await request.json()
        written = json.dumps(activity, ensure_ascii=False)
        if 2 * units(re.sub(r";base64,[^\"]*", "", written)) > MAX_BYTES:
            raise error(413, "MessageSizeTooBig", "Message size too large.")
        if activity["type"] == "message" and not (
            visible_text(activity) or "attachments" in activity
        ):
            raise error(400, "BadSyntax", "Activity must include non empty 'text' field")
        return activity

    async def _create(self, request):
        conversation, activity = self._conversation(request), await self._checked(request)
        if activity["type"] == "typing":
            return web.Response(status=202)
        id = str(next(self._ids))
        self.posted[conversation].append(id)
        self.versions[id] = [activity]
        if activity.get("text") and activity.get("attachments"):  # it became two messages
            return web.json_response({}, status=202)
        return web.json_response({"id": id}, status=201)

    async def _update(self, request):
        id, activity = self._existing(request), await self._checked(request)
        if activity.get("text") and activity.get("attachments"):
            raise error(400, "BadSyntax", "Activity resulted into multiple skype activities")
        self.versions[id].append(activity)
        return {"id": id}

    async def _delete(self, request):
        self.deleted.add(self._existing(request))
        return web.Response()

    async def _members(self, request):
        self._conversation(request)
        return {"members": [ADA]}

    async def _download(self, request):
        self.fetched_with.append(request.headers.get("authorization"))
        return web.Response(
            body=self.files[request.match_info.get("id") or request.query["tempauth"]]
        )

    @property
    def service_url(self):
        return f"{self.public_url}/emea/"

    def activity(self, conversation, **fields):
        self.chats.add(conversation.partition(";")[0])
        group = "channel" if "@thread.tacv2" in conversation else "groupChat"
        kind = "personal" if conversation.startswith("a:") else group
        return {
            "type": "message",
            "id": str(next(self._ids)),
            "channelId": "msteams",
            "serviceUrl": self.service_url,
            "from": ADA,
            "recipient": BOT,
            "conversation": {"id": conversation, "conversationType": kind, "tenantId": TENANT},
            "entities": [{"type": "clientInfo", "locale": "en-GB"}],
        } | fields

    def signed(self, activity):
        self.signer.claims["serviceurl"] = self.service_url
        return Delivery(self.hook_url, self.signer.headers(), json.dumps(activity).encode(), 1)

    def say(self, conversation, text, *, mention=False, **fields):
        if mention:
            tag = f"<at>{BOT['name']}</at>"
            fields["entities"] = [{"type": "mention", "mentioned": BOT, "text": tag}]
            text = f"{tag} {text}\n"
        return self.deliver(self.signed(self.activity(conversation, text=text, **fields)))

    def share(self, conversation, name, media_type, data):
        id = f"file-{next(self._ids)}"
        self.files[id] = data
        if media_type.startswith("image/"):
            address = f"{self.service_url}v3/attachments/{id}/views/original"
            attachment = {"contentType": "image/*", "contentUrl": address}
        else:
            attachment = {
                "contentType": "application/vnd.microsoft.teams.file.download.info",
                "name": name,
                "content": {
                    "downloadUrl": f"{self.public_url}/personal/download.aspx?tempauth={id}"
                },
            }
        return self.say(conversation, "", attachments=[attachment])

    def press(self, conversation, label):
        id = self.posted[conversation][-1]
        [data] = [
            a["data"] for a in card_of(self.versions[id][-1])["actions"] if a["title"] == label
        ]
        return self.deliver(self.signed(self.activity(conversation, value=data, replyToId=id)))
