"""The Messenger Platform, for one Page."""

import time
from urllib.parse import quote

from aiohttp import web

from tests.simulators.hooked import ApiError, Posted
from tests.simulators.meta.graph import GraphSimulator, bounded, error, parameters, require

PAGE_ID = "682498302938465"
APP_ID = "1517776481860111"


class MessengerSimulator(GraphSimulator):
    object = "page"

    def __init__(self, hook_url=""):
        super().__init__(hook_url)
        self.fields = ["messages", "message_echoes", "messaging_postbacks", "message_deliveries"]

    def routes(self):
        page = f"/{{version}}/{PAGE_ID}"
        return [
            web.get("/cdn/{id}/{name}", self._download),
            web.get("/{version}/app", self._app),
            web.get(f"{page}/messenger_profile", self._profile),
            web.get(f"{page}/subscribed_apps", self._subscriptions),
            web.post(f"{page}/messages", self._send),
            web.post(f"{page}/message_attachments", self._upload),
        ]

    # What people do

    def write(self, person, **message):
        self.wrote_at[person] = time.time()
        return self.event(person, message={"mid": self.new_id("m_"), **message})

    def say(self, person, text):
        return self.write(person, text=text)

    def share(self, person, name, media_type, data, voice=False):
        kind = media_type.partition("/")[0].replace("application", "file")
        name = "audioclip-1700000000000-2040.mp4" if voice else name
        url = f"{self.public_url}/cdn/{self.keep(name, media_type, data)}/{quote(name)}?oe=6A"
        return self.write(person, attachments=[{"type": kind, "payload": {"url": url}}])

    def press(self, person, label):
        posted = self.posted[person][-1]
        payload = {"payload": posted.buttons[label]}
        if "quick_replies" in posted.request["message"]:
            return self.write(person, text=label, quick_reply=payload)
        return self.event(person, postback={"mid": self.new_id("m_"), "title": label, **payload})

    def event(self, sender, recipient=PAGE_ID, *, page=PAGE_ID, under="messaging", **news):
        now = int(time.time() * 1000)
        event = {"sender": {"id": sender}, "recipient": {"id": recipient}, "timestamp": now, **news}
        return self.notify({"id": page, "time": now, under: [event]})

    # The API

    async def _app(self, request):
        return {"id": APP_ID, "name": "postgate"}

    async def _profile(self, request):
        require(request.query.get("fields"), "The parameter fields is required")
        return {"data": []}

    async def _subscriptions(self, request):
        other = {"id": "99", "subscribed_fields": ["messages", "message_echoes"]}
        return {"data": [other, {"id": APP_ID, "subscribed_fields": self.fields}]}

    async def _send(self, request):
        body = await parameters(request)
        if (person := body["recipient"]["id"]) not in self.wrote_at:
            raise ApiError(400, error(100, "No matching user found", 2018001))
        if not self.window_is_open(person):
            raise ApiError(
                400, error(10, "This message is sent outside of allowed window.", 2018278)
            )
        require(("message" in body) != ("sender_action" in body), "Send a message or a state")
        if "sender_action" in body:
            return {"recipient_id": person}
        require(body.get("messaging_type") in ("RESPONSE", "UPDATE"), "Invalid messaging_type")
        message = body["message"]
        bounded(message.get("metadata", "-"), 1000, "message[metadata]")
        posted = Posted(self.new_id("m_"), **self._content(message), request=body)
        self.posted[person].append(posted)
        if "message_echoes" in self.fields:
            kept = {name: message[name] for name in ("text", "metadata") if name in message}
            echo = {"is_echo": True, "app_id": int(APP_ID), "mid": posted.id, **kept}
            self.event(PAGE_ID, person, message=echo)
        return {"recipient_id": person, "message_id": posted.id}

    def _content(self, message):
        require(("text" in message) != ("attachment" in message), "Send a text or an attachment")
        if "text" in message:
            text = bounded(message["text"], 2000, "message[text]")
            return {"text": text, "buttons": _choices(message.get("quick_replies", []), 13)}
        payload = message["attachment"]["payload"]
        if message["attachment"]["type"] == "template":
            text = bounded(payload["text"], 640, "name_placeholder[text]")
            return {"text": text, "buttons": _choices(payload["buttons"], 3)}
        require(payload.get("attachment_id") in self.files, "Invalid attachment_id")
        return {"file": self.files[payload["attachment_id"]]}

    async def _upload(self, request):
        form = await parameters(request)
        kind = form["message"]["attachment"]["type"]
        require(kind in ("image", "audio", "video", "file"), "Invalid attachment type")
        id = self.keep_upload(form["filedata"])
        require(len(self.files[id][2]) <= 25 * 2**20, "Attachment size exceeds allowable limit")
        return {"attachment_id": id}

    async def _download(self, request):
        return web.Response(body=self.files[request.match_info["id"]][2])


def _choices(buttons, most):
    require(len(buttons) <= most, "Too many buttons")
    # A long title is cut without a word.
    return {each["title"][:20]: bounded(each["payload"], 1000, "payload") for each in buttons}
