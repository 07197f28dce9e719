"""LINE's Messaging API, for one channel with webhook redelivery on."""

import base64
import hmac
import itertools
import json
import re
import time

from aiohttp import web

from tests.simulators.hooked import ApiError, Delivery, HookedSimulator, Posted, units

TOKEN = "5ec2e7+L1NE/t0ken="
CHANNEL_SECRET = "5ec2e7c4a2235ec2e7c4a2235ec2e7c4"
BOT = "U" + "b" * 32
MENTION = "@Postgate 🤖"
_UUID = r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"


def require(condition, message, status=400):
    if not condition:
        raise ApiError(status, {"message": message})


def bounded(text, most, name):
    if not 0 < units(text) <= most:
        details = [{"message": f"Length must be between 1 and {most}", "property": name}]
        raise ApiError(400, {"message": "The request body has 1 error(s)", "details": details})
    return text


class LineSimulator(HookedSimulator):
    def __init__(self, hook_url=""):
        super().__init__(hook_url)
        self.quota = None
        self.webhook_is_on = True
        self.preparing = set()  # ids of media that cannot be fetched yet
        self._quotable = {}
        self._accepted = {}
        self._numbers = itertools.count(461230966842064897)

    def routes(self):
        return [
            web.get("/v2/bot/info", self._info),
            web.get("/v2/bot/channel/webhook/endpoint", self._endpoint),
            web.get("/v2/bot/message/quota", self._quota),
            web.get("/v2/bot/message/quota/consumption", self._consumption),
            web.get("/v2/bot/message/{id}/content", self._download),
            web.get("/v2/bot/message/{id}/content/transcoding", self._transcoding),
            web.post("/v2/bot/message/push", self._push),
            web.post("/v2/bot/chat/loading/start", self._load),
        ]

    async def authorise(self, request):
        known = request.headers.get("authorization") == f"Bearer {TOKEN}"
        require(known, "Authentication failed due to the following reason: invalid token.", 401)

    # What people do

    def write(self, chat, kind, person=None, **fields):
        """In a group, whose id begins with C, `person` is who writes."""
        message = {"id": str(next(self._numbers)), "type": kind, **fields}
        if kind in ("text", "image", "video", "sticker"):
            message["quoteToken"] = token = f"q3Plxr{message['id']}"
            self._quotable[token] = chat
        return self.notify(self.event(chat, person, "message", message=message))

    def say(self, chat, text, person=None, mention=False):
        if not mention:
            return self.write(chat, "text", person, text=text)
        bot = {"index": 0, "length": units(MENTION), "type": "user", "userId": BOT, "isSelf": True}
        text = f"{MENTION} {text}"
        return self.write(chat, "text", person, text=text, mention={"mentionees": [bot]})

    def share(self, chat, name, media_type, data, voice=False):
        self.files[id := str(next(self._numbers))] = (name, media_type, data)
        if media_type.startswith("application/"):
            return self.write(chat, "file", id=id, fileName=name, fileSize=len(data))
        kind = media_type.partition("/")[0]
        return self.write(chat, kind, id=id, contentProvider={"type": "line"})

    def press(self, chat, label):
        postback = {"data": self.posted[chat][-1].buttons[label]}
        return self.notify(self.event(chat, None, "postback", postback=postback))

    def event(self, chat, person, kind, **fields):
        source = {"type": "user", "userId": chat}
        if chat.startswith("C"):
            source = {"type": "group", "groupId": chat} | ({"userId": person} if person else {})
        return {
            "type": kind,
            "mode": "active",
            "timestamp": int(time.time() * 1000),
            "source": source,
            "webhookEventId": f"01FZ74A0{next(self._numbers)}",
            "deliveryContext": {"isRedelivery": False},
            "replyToken": "757913772c4646b784d4b7ce46d12671",
            **fields,
        }

    def notify(self, *events):
        body = json.dumps({"destination": BOT, "events": events}).encode()
        signature = base64.b64encode(hmac.digest(CHANNEL_SECRET.encode(), body, "sha256")).decode()
        headers = {"content-type": "application/json", "x-line-signature": signature}
        return self.deliver(Delivery(self.hook_url, headers, body, tries=200))

    # The API

    async def _info(self, request):
        names = {"userId": BOT, "basicId": "@216rukzp", "displayName": "Postgate"}
        return {**names, "chatMode": "bot", "markAsReadMode": "auto"}

    async def _endpoint(self, request):
        require(self.hook_url, "Webhook endpoint not found", 404)
        return {"endpoint": self.hook_url, "active": self.webhook_is_on}

    async def _quota(self, request):
        return {"type": "none"} if self.quota is None else {"type": "limited", "value": self.quota}

    async def _consumption(self, request):
        return {"totalUsage": len(self._accepted)}

    async def _push(self, request):
        body, key = await request.json(), request.headers.get("x-line-retry-key")
        require(key is None or re.fullmatch(_UUID, key), "The retry key is invalid")
        if sent := self._accepted.get(key):
            raise ApiError(409, {"message": "The retry key is already accepted", **sent})
        require(re.fullmatch(r"[UCR][0-9a-f]{32}", to := body["to"]), "Failed to send messages")
        require(0 < len(body["messages"]) <= 5, "The request body has 1 error(s)")
        posted = [self._shown(to, message) for message in body["messages"]]
        has_room = self.quota is None or len(self._accepted) < self.quota
        require(has_room, "You have reached your monthly limit.", 429)
        self.posted[to] += posted
        sent = {"sentMessages": [{"id": each.id} for each in posted]}
        self._accepted[key or object()] = sent
        return sent

    def _shown(self, chat, message):
        id = str(next(self._numbers))
        if message["type"] == "text":
            token = message.get("quoteToken")
            require(token is None or self._quotable.get(token) == chat, "Quote token is invalid")
            return Posted(id, bounded(message["text"], 5000, "messages[0].text"), request=message)
        bounded(message["altText"], 1500, "messages[0].altText")
        bubble = message["contents"]
        require(len(json.dumps(bubble)) <= 30_000, "Too large flex message")
        buttons = {
            bounded(action["label"], 40, "label"): bounded(action["data"], 300, "data")
            for action in (each["action"] for each in bubble["footer"]["contents"])
        }
        return Posted(id, bubble["body"]["contents"][0]["text"], buttons, request=message)

    async def _load(self, request):
        body = await request.json()
        require(body["chatId"].startswith("U"), "Only user id is acceptable")
        require(body.get("loadingSeconds", 20) in range(5, 61, 5), "Invalid loadingSeconds")
        return web.json_response({}, status=202)

    async def _transcoding(self, request):
        require((id := request.match_info["id"]) in self.files, "Not found", 404)
        require(self.files[id][1].startswith(("audio/", "video/")), "Not audio or video")
        return {"status": "processing" if id in self.preparing else "succeeded"}

    async def _download(self, request):
        require((id := request.match_info["id"]) in self.files, "Not found", 404)
        if id in self.preparing:
            return web.Response(status=202)
        return web.Response(body=self.files[id][2], content_type=self.files[id][1])
