"""The methods of both APIs. A chat is a user id, or a conversation id, which begins with cid.

Where DingTalk documents nothing, these are assumed: a second recall succeeds, a recalled card no
longer exists, and delivering a card again shows it again.
"""

import json
import secrets
import time
from dataclasses import dataclass, field

from aiohttp import web

from tests.simulators.commonmark import read

CLIENT_ID, CLIENT_SECRET = "dingabc123", "dingtalk-client-secret-0123456789"
TEMPLATE = "382e4302-551d-4880-bf29-a30acfab2e71.schema"
SEND, CARDS = "qyapi_robot_sendmsg", "Card.Instance.Write"


class ApiError(Exception):
    def __init__(self, code, words="", status=400):
        self.code, self.words, self.status = code, words or code, status


@dataclass
class Message:
    chat: str
    contents: list[dict]  # a card's variables at each time, or a plain message's parameters
    card: str = ""
    file: tuple | None = None
    by_session: bool = False
    deleted: bool = False
    key: str = field(default_factory=lambda: f"{secrets.token_urlsafe(16)}+/=")

    @property
    def versions(self):
        name = "staticMsgContent" if self.card else "text"
        return [read(content.get(name, ""), soft_break=" ") for content in self.contents]

    @property
    def text(self):
        return self.versions[-1].text

    @property
    def spinning(self):
        return bool(self.card) and str(self.contents[-1].get("flowStatus")) not in ("3", "5")

    @property
    def buttons(self):
        layout = json.loads(self.contents[-1].get("sys_full_json_obj", "{}"))
        shown = layout.get("msgButtons", []) if "msgButtons" in layout.get("order", []) else []
        return {each["text"]: each["id"] for each in shown if each.get("request")}


class Api:
    def __init__(self, stream):
        self.stream = stream
        self.messages = []
        self.cards = {}  # outTrackId: contents
        self.files = {}  # media id or download code: name, media type, bytes
        self.sessions = {}  # secret: chat, when it expires
        self.permissions = {SEND, CARDS}
        self.tokens = set()
        self.issued = []
        self.unreachable = set()  # chats
        self.flow_controlled = set()  # user ids
        self.file_origin = ""

    def application(self):
        app = web.Application(client_max_size=30_000_000)
        app.router.add_get("/connect", self.stream.serve)
        app.router.add_get("/ddmedia/{code}", self._file)
        for method, path, handler, permission in (
            ("POST", "/v1.0/oauth2/accessToken", self._token, None),
            ("POST", "/v1.0/gateway/connections/open", self._open, None),
            ("POST", "/v1.0/robot/oToMessages/batchSend", self._send_to_user, SEND),
            ("POST", "/v1.0/robot/groupMessages/send", self._send_to_group, SEND),
            ("POST", "/v1.0/robot/otoMessages/batchRecall", self._recall, SEND),
            ("POST", "/v1.0/robot/groupMessages/recall", self._recall, SEND),
            ("POST", "/v1.0/robot/messageFiles/download", self._download, SEND),
            ("POST", "/v1.0/card/instances", self._create_card, CARDS),
            ("POST", "/v1.0/card/instances/deliver", self._deliver_card, CARDS),
            ("POST", "/v1.0/card/instances/createAndDeliver", self._create_and_deliver, CARDS),
            ("PUT", "/v1.0/card/instances", self._update_card, CARDS),
        ):
            app.router.add_route(method, path, self._new_api(handler, permission))
        app.router.add_post("/media/upload", _old_api(self._upload))
        app.router.add_post("/robot/sendBySession", _old_api(self._send_by_session))
        return app

    def _new_api(self, handler, permission):
        async def handle(request):
            body = await request.json()
            try:
                if permission:
                    self._authorise(request, body, permission)
                return web.json_response(handler(body, request))
            except ApiError as error:
                body = {"code": error.code, "message": error.words, "requestid": "0"}
                return web.json_response(body, status=error.status)

        return handle

    def _authorise(self, request, body, permission):
        if request.headers.get("x-acs-dingtalk-access-token") not in self.tokens:
            raise ApiError("InvalidAuthentication", "不合法的access_token")
        if permission not in self.permissions:
            code = "Forbidden.AccessDenied.AccessTokenPermissionDenied"
            raise ApiError(code, f"应用尚未开通所需的权限：[{permission}]", 403)
        if permission == SEND and body.get("robotCode") != CLIENT_ID:
            raise ApiError("invalidParameter.robotCode.notExsit")

    def _token(self, body, request):
        if (body.get("appKey"), body.get("appSecret")) != (CLIENT_ID, CLIENT_SECRET):
            raise ApiError("invalidClientIdOrSecret", "无效的clientId或者clientSecret")
        if not self.tokens:
            self.issued.append(secrets.token_hex(16))
            self.tokens.add(self.issued[-1])
        return {"accessToken": self.issued[-1], "expireIn": 7200}

    def _open(self, body, request):
        if (body.get("clientId"), body.get("clientSecret")) != (CLIENT_ID, CLIENT_SECRET):
            raise ApiError("authFailed", "鉴权失败", 401)
        ticket = f"{secrets.token_hex(8)}+="
        self.stream.tickets[ticket] = {each["topic"] for each in body["subscriptions"]}
        return {"endpoint": f"ws://{request.host}/connect", "ticket": ticket}

    def _send_to_user(self, body, request):
        [user] = body["userIds"]
        if user in self.flow_controlled:
            return {"processQueryKey": "void", "flowControlledStaffIdList": [user]}
        if user in self.unreachable or user.startswith("cid"):
            return {"processQueryKey": "void", "invalidStaffIdList": [user]}
        lists = {"invalidStaffIdList": [], "flowControlledStaffIdList": []}
        return self._send(user, body) | lists

    def _send_to_group(self, body, request):
        chat = body["openConversationId"]
        if chat in self.unreachable or not chat.startswith("cid"):
            raise ApiError("resource.not.found", "robot 不存在")
        return self._send(chat, body)

    def _send(self, chat, body):
        if len(body["msgParam"].encode()) > 15_000:
            raise ApiError("invalidParameter.msgParam.tooLong")
        parameters = json.loads(body["msgParam"])
        message = Message(chat, [parameters])
        match body["msgKey"], parameters:
            case "sampleMarkdown", {"title": title, "text": text} if title and text:
                pass
            case "sampleImageMsg", {"photoURL": media}:
                message.file = self.files[media]
            case "sampleFile", {"mediaId": media, "fileName": name, "fileType": _}:
                message.file = (name, *self.files[media][1:])
            case _:
                raise ApiError("invalidParameter.msgParam.invalid")
        self.messages.append(message)
        return {"processQueryKey": message.key}

    def _recall(self, body, request):
        keys, group = body["processQueryKeys"], body.get("openConversationId")
        found = [m for m in self.messages if m.key in keys]
        found = [m for m in found if (m.chat if m.chat.startswith("cid") else None) == group]
        for message in found:
            message.deleted = True
            self.cards.pop(message.card, None)
        done = [message.key for message in found]
        failed = {key: "SYSTEM_ERROR" for key in keys if key not in done}
        return {"successResult": done, "failedResult": failed}

    def _download(self, body, request):
        if body["downloadCode"] not in self.files:
            raise ApiError("invalidParameter.robotCode.downloadCode")
        origin = self.file_origin or f"http://{request.host}"
        return {"downloadUrl": f"{origin}/ddmedia/{body['downloadCode']}?Signature=x"}

    async def _file(self, request):
        return web.Response(body=self.files[request.match_info["code"]][2])

    def _create_card(self, body, request):
        if body["cardTemplateId"] != TEMPLATE:
            raise ApiError("param.templateNotExist")
        if body["outTrackId"] in self.cards:
            raise ApiError("param.cardAlreadyExist")
        self.cards[body["outTrackId"]] = [_variables(body)]
        return {"success": True, "result": body["outTrackId"]}

    def _deliver_card(self, body, request):
        space, _, chat = body["openSpaceId"].removeprefix("dtv1.card//").partition(".")
        model = {"IM_GROUP": "imGroupOpenDeliverModel", "IM_ROBOT": "imRobotOpenDeliverModel"}
        result = {"spaceType": space, "spaceId": chat, "success": False}
        fitting = (space == "IM_GROUP") == chat.startswith("cid") and model[space] in body
        if chat in self.unreachable or not fitting:
            return {"success": True, "result": [result | {"errorMsg": "spaceId is illegal"}]}
        message = Message(chat, self.cards[body["outTrackId"]], card=body["outTrackId"])
        self.messages.append(message)
        return {"success": True, "result": [result | {"success": True, "carrierId": message.key}]}

    def _create_and_deliver(self, body, request):
        name = self._create_card(body, request)["result"]
        results = self._deliver_card(body, request)["result"]
        return {"success": True, "result": {"outTrackId": name, "deliverResults": results}}

    def _update_card(self, body, request):
        if (contents := self.cards.get(body["outTrackId"])) is None:
            raise ApiError("param.cardNotExist")
        by_key = body.get("cardUpdateOptions", {}).get("updateCardDataByKey")
        if (updated := (contents[-1] if by_key else {}) | _variables(body)) != contents[-1]:
            contents.append(updated)
        return {"success": True, "result": True}

    async def _upload(self, request):
        if request.query.get("access_token") not in self.tokens:
            raise ApiError(40014, "不合法的access_token")
        media = (await request.post())["media"]
        with media.file:
            data = media.file.read()
        if len(data) > 20 * 2**20:
            raise ApiError(40006, "不合法的文件大小")
        id = f"@{secrets.token_hex(8)}"
        self.files[id] = (media.filename, media.content_type, data)
        return {"media_id": id, "type": request.query["type"]}

    async def _send_by_session(self, request):
        chat, expires_at = self.sessions.get(request.query.get("session"), ("", 0))
        if expires_at < time.time():
            raise ApiError(300001, "session 不存在")
        body = await request.json()
        self.messages.append(Message(chat, [body[body["msgtype"]]], by_session=True))
        return {}


def _old_api(handler):
    async def handle(request):
        try:
            return web.json_response({"errcode": 0, "errmsg": "ok"} | await handler(request))
        except ApiError as error:
            return web.json_response({"errcode": error.code, "errmsg": error.words})

    return handle


def _variables(body):
    variables = body["cardData"]["cardParamMap"]
    if not all(isinstance(value, str | int) for value in variables.values()):
        raise ApiError("param.invalid")
    return variables
