"""The WhatsApp Cloud API, for one business number."""

import re
import time

from aiohttp import web

from tests.simulators.hooked import ApiError, Posted
from tests.simulators.meta.graph import GraphSimulator, bounded, error, parameters, require

NUMBER_ID = "106540352242922"
MEGABYTE = 2**20
_MEDIA = {
    "image": (5 * MEGABYTE, r"image/(jpeg|png)"),
    "video": (16 * MEGABYTE, r"video/(mp4|3gpp)"),
    "audio": (16 * MEGABYTE, r"audio/(aac|amr|mpeg|mp4|ogg)"),
    "document": (100 * MEGABYTE, r"text/plain|application/(pdf|msword|vnd\.(ms-|openxml).*)"),
}
_EDGE = r"\s.,:;!?()\[\]<>&\"'*_~\\"
_CODE = re.compile(r"```(.+?)```|`([^`\n\u200b][^`\n]*)`(?<!\u200b`)", re.DOTALL)
_STYLE = re.compile(rf"(?<![^{_EDGE}])([*_~])(?=\S)(.+?)(?<=\S)\1(?![^{_EDGE}])")


def visible(text):
    """What a client shows once it has read the markup."""
    pieces = _CODE.split(re.sub(r"(?m)^> ", "", text))
    for index in range(0, len(pieces), 3):
        for _ in range(3):
            pieces[index] = _STYLE.sub(r"\2", pieces[index])
    return "".join(filter(None, pieces))


class WhatsAppSimulator(GraphSimulator):
    object = "whatsapp_business_account"

    def __init__(self, hook_url=""):
        super().__init__(hook_url)
        self.received = set()
        self.number = {
            "id": NUMBER_ID,
            "display_phone_number": "+1 555-078-3881",
            "health_status": {"can_send_message": "AVAILABLE", "entities": []},
            "webhook_configuration": {"application": hook_url},
        }

    def routes(self):
        return [
            web.get("/attachments/{id}", self._download),
            web.get(f"/{{version}}/{NUMBER_ID}", self._describe),
            web.post(f"/{{version}}/{NUMBER_ID}/messages", self._send),
            web.post(f"/{{version}}/{NUMBER_ID}/media", self._upload),
            web.get("/{version}/{id}", self._locate),
        ]

    # What people do

    def write(self, person, kind, value, **fields):
        """`person` is a phone number, or the user id of somebody who hides it."""
        self.wrote_at[person] = time.time()
        self.received.add(id := self.new_id("wamid."))
        contact = _contact(person)
        sender = {"from_user_id": contact["user_id"]}
        sender |= {"from": person} if person.isdigit() else {}
        message = {**sender, "id": id, "timestamp": _now(), "type": kind, kind: value, **fields}
        return self.change(contacts=[contact], messages=[message])

    def say(self, person, text):
        return self.write(person, "text", {"body": text})

    def share(self, person, name, media_type, data, voice=False, **fields):
        kind = media_type.partition("/")[0].replace("application", "document")
        media = {"id": self.keep(name, media_type, data), "mime_type": media_type, "sha256": "x"}
        media |= {"filename": name} if kind == "document" else {}
        media |= {"voice": True, "mime_type": "audio/ogg; codecs=opus"} if voice else {}
        return self.write(person, kind, media | fields)

    def press(self, person, label):
        posted = self.posted[person][-1]
        kind = posted.request["interactive"]["type"] + "_reply"
        choice = {"type": kind, kind: {"id": posted.buttons[label], "title": label}}
        context = {"from": "15550783881", "id": posted.id}
        return self.write(person, "interactive", choice, context=context)

    def report(self, person, posted, status, **fields):
        if label := posted.request.get("biz_opaque_callback_data"):
            fields["biz_opaque_callback_data"] = label
        fields |= {"recipient_id": person} if person.isdigit() else {}
        news = {"id": posted.id, "status": status, "timestamp": _now(), **fields}
        return self.change(contacts=[_contact(person)], statuses=[news])

    def change(self, number_id=NUMBER_ID, **value):
        metadata = {"display_phone_number": "15550783881", "phone_number_id": number_id}
        value = {"messaging_product": "whatsapp", "metadata": metadata, **value}
        return self.notify({"id": "1022901293", "changes": [{"field": "messages", "value": value}]})

    # The API

    async def _describe(self, request):
        fields = ["id", *request.query.get("fields", "display_phone_number").split(",")]
        return {name: self.number[name] for name in fields if name in self.number}

    async def _send(self, request):
        body = await parameters(request)
        require(body.get("messaging_product") == "whatsapp", "messaging_product is required")
        if body.get("status") == "read":
            require(body.get("message_id") in self.received, "Invalid message_id")
            return {"success": True}
        to = body.get("to", "")
        require(re.fullmatch(r"\+?\d+", to) or "recipient" in body, "Invalid parameter: to")
        person = to.lstrip("+") or body["recipient"]
        bounded(body.get("biz_opaque_callback_data", "-"), 512, "biz_opaque_callback_data")
        posted = Posted(self.new_id("wamid."), **self._content(body), request=body)
        if self.window_is_open(person):
            self.posted[person].append(posted)
            self.report(person, posted, "sent")
        else:  # the call succeeds all the same
            details = {"details": "More than 24 hours have passed since the customer last replied."}
            said = {"code": 131047, "message": "Re-engagement message", "error_data": details}
            self.report(person, posted, "failed", errors=[said])
        contact = {"input": to or person, "wa_id" if to else "user_id": person}
        reply = {"contacts": [contact], "messages": [{"id": posted.id}]}
        return {"messaging_product": "whatsapp", **reply}

    def _content(self, body):
        value = body[kind := body.get("type", "text")]
        if kind == "text":
            return {"text": visible(bounded(value["body"], 4096, "text['body']"))}
        if kind == "interactive":
            text = visible(bounded(value["body"]["text"], 1024, "interactive['body']"))
            return {"text": text, "buttons": _choices(value)}
        require(value.get("id") in self.files, "Invalid media id")
        _, media_type, data = self.files[value["id"]]
        require(kind == "document" or media_type.startswith(kind), "Wrong media type")
        return {"file": (value.get("filename", "Untitled"), media_type, data)}

    async def _upload(self, request):
        form = await parameters(request)
        require(form.get("messaging_product") == "whatsapp", "messaging_product is required")
        _, media_type, data = self.files[id := self.keep_upload(form["file"])]
        sizes = [most for most, types in _MEDIA.values() if re.fullmatch(types, media_type)]
        require(sizes, f"Param file must be of a supported type. Received '{media_type}'")
        require(len(data) <= sizes[0], "File Too Large")
        return {"id": id}

    async def _locate(self, request):
        if (id := request.match_info["id"]) not in self.files:
            raise ApiError(400, error(100, f"Object with ID '{id}' does not exist", 33))
        _, media_type, data = self.files[id]
        facts = {"id": id, "mime_type": media_type, "sha256": "x", "file_size": len(data)}
        return {"url": f"{self.public_url}/attachments/{id}", **facts}

    async def _download(self, request):
        return web.Response(body=self.files[request.match_info["id"]][2])


def _choices(interactive):
    action = interactive["action"]
    if interactive["type"] == "button":
        choices, most, room = [button["reply"] for button in action["buttons"]], 3, 20
    else:
        bounded(action["button"], 20, "action['button']")
        choices, most, room = [row for each in action["sections"] for row in each["rows"]], 10, 24
    titles = {bounded(each["title"], room, "title"): each["id"] for each in choices}
    require(0 < len(choices) <= most, "Invalid buttons count")
    require(len(titles) == len(choices), "Duplicate button title")
    return titles


def _contact(person):
    ids = {"wa_id": person, "user_id": f"US.{person}0"} if person.isdigit() else {"user_id": person}
    return {"profile": {"name": "Ada"}, **ids}


def _now():
    return str(int(time.time()))
