"""A BlueBubbles server without the Private API, and the people who write to its Mac."""

import itertools
import re
import time
import uuid

from aiohttp import web

from tests.simulators.hooked import ApiError, HookedSimulator, Posted

PASSWORD = "blue&bubbles-of-the-simulator"
ADA = "+15550100001"


def error(status, kind, message, data=None):
    body = {"status": status, "message": "Error", "error": {"type": kind, "message": message}}
    return ApiError(status, body | ({"data": data} if data else {}))


def success(data):
    return {"status": 200, "message": "Success", "data": data}


class BlueBubblesSimulator(HookedSimulator):
    def __init__(self):
        super().__init__()
        self.rows = []
        self.errors = []  # for the next sends
        self.numbers = itertools.count(1)

    def routes(self):
        return [
            web.get("/api/v1/server/info", self._info),
            web.post("/api/v1/message/query", self._query),
            web.post("/api/v1/message/text", self._text),
            web.post("/api/v1/message/attachment", self._attachment),
            web.get("/api/v1/attachment/{guid}/download", self._download),
        ]

    async def authorise(self, request):
        if request.query.get("password") != PASSWORD:
            raise error(401, "Authentication Error", "Unauthorized")

    def add(self, chat, text, person=None, **more):
        row = {
            "originalROWID": next(self.numbers),
            "guid": str(uuid.uuid4()).upper(),
            "text": text and text.replace("\ufffc", "").strip(),
            "handle": person and {"address": person, "service": "iMessage"},
            "chats": [{"guid": chat, "style": 43 if ";+;" in chat else 45}],
            "attachments": [],
            "error": 0,
            "dateCreated": int(time.time() * 1000),
            "dateDelivered": None,
            "isFromMe": not person,
            "itemType": 0,
            "associatedMessageGuid": None,
            "associatedMessageType": None,
        }
        self.rows.append(row | more)
        return self.rows[-1]

    def attachment(self, name, media_type, data):
        guid = f"at_0_{uuid.uuid4()}"
        self.files[guid] = data
        return {"guid": guid, "transferName": name, "mimeType": media_type, "totalBytes": len(data)}

    def tap(self, chat, person, guid, kind):
        target = {"associatedMessageGuid": f"p:0/{guid}", "associatedMessageType": kind}
        self.add(chat, "Reacted to a message", person, **target)

    async def _info(self, request):
        versions = {"os_version": "15.5.0", "server_version": "1.9.9", "private_api": False}
        return success({"computer_id": "bot@mac", "detected_icloud": "bot@example.com", **versions})

    async def _query(self, request):
        query = await request.json()
        if not 1 <= query.get("limit", 100) <= 1000:
            raise error(400, "Validation Error", "The limit may not be greater than 1000.")
        rows = [row for row in self.rows if row["dateCreated"] >= query.get("after", 0)]
        if "chats" in query.get("with", []):
            rows = [row for row in rows if row["chats"]]  # an inner join
        if chat := query.get("chatGuid"):
            rows = [row for row in rows if row["chats"][0]["guid"] == chat]
        for clause in query.get("where", []):
            name = re.fullmatch(r"message\.ROWID > :(\w+)", clause["statement"])[1]
            rows = [row for row in rows if row["originalROWID"] > clause["args"][name]]
        rows.sort(key=lambda row: row["dateCreated"], reverse=query.get("sort") != "ASC")
        return success(rows[query.get("offset", 0) :][: query.get("limit", 100)])

    async def _text(self, request):
        message = await request.json()
        return self._send(message, message["message"], None)

    async def _attachment(self, request):
        form = await request.post()
        file = (form["name"], form["attachment"].content_type, form["attachment"].file.read())
        form["attachment"].file.close()
        return self._send(form, None, file)

    def _send(self, request, text, file):
        if not (request.get("tempGuid") and (text or file)):
            raise error(400, "Validation Error", "A 'tempGuid' and a 'message' are required")
        if self.errors:
            raise self.errors.pop(0)
        chat = request["chatGuid"]
        row = self.add(chat, text, attachments=[self.attachment(*file)] if file else [])
        self.posted[chat].append(Posted(row["guid"], text or "", file=file))
        return success(row)

    async def _download(self, request):
        if (data := self.files.get(request.match_info["guid"])) is None:
            raise error(500, "Server Error", "Attachment does not exist in disk!")
        return web.Response(body=data)
