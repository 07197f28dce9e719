"""QQ's OpenAPI for bots, its webhooks, and the people behind them."""

import itertools
import json
import re
import time
from base64 import b64decode
from dataclasses import dataclass, field
from datetime import datetime, timedelta, timezone

from aiohttp import web
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from tests.simulators.hooked import ApiError, Delivery, HookedSimulator, Posted, units

APP_ID, SECRET = "102000001", "qq-secret-of-the-simulator"
WINDOW_S = {"users": 3600, "groups": 300}
QUOTA = {"users": 4, "groups": 5}
MAX_TEXT = 2_000  # QQ states none: this is what the adapter relies on


def error(status, code, message):
    return ApiError(status, {"code": code, "err_code": code, "message": message})


@dataclass
class Question:
    place: tuple
    at: float
    replies: set = field(default_factory=set)


class QQSimulator(HookedSimulator):
    def __init__(self, hook_url=""):
        super().__init__(hook_url)
        self.ahead_s = 0  # tests move the clock
        self.tokens = []
        self.questions = {}
        self._media = {}
        self._ids = itertools.count(1)
        self._key = Ed25519PrivateKey.from_private_bytes((SECRET * 2).encode()[:32])

    @property
    def now(self):
        return time.time() + self.ahead_s

    def routes(self):
        return [
            web.post("/app/getAppAccessToken", self._token),
            web.get("/users/@me", self._me),
            web.post("/v2/{kind:users|groups}/{id}/messages", self._send),
            web.post("/v2/{kind:users|groups}/{id}/files", self._upload),
            web.get("/download/{id}", self._download),
        ]

    async def authorise(self, request):
        if request.path.startswith(("/app/", "/download/")):
            return
        if request.headers.get("authorization") not in [f"QQBot {t}" for t in self.tokens]:
            raise error(500, 11244, "token not exist or expire")

    def say(self, person, text, group=None, **more):
        id = f"ROBOT1.0_{next(self._ids)}.x!"
        self.questions[id] = Question(("groups", group) if group else ("users", person), self.now)
        at = datetime.fromtimestamp(int(self.now), timezone(timedelta(hours=8))).isoformat()
        said = {"id": id, "content": text, "timestamp": at, **more}
        author = {"id": person, "bot": False}
        if not group:
            author["user_openid"] = person
            return self.emit("C2C_MESSAGE_CREATE", said | {"author": author})
        author |= {"member_openid": person, "member_role": "member"}
        place = {"author": author, "group_id": group, "group_openid": group}
        return self.emit("GROUP_AT_MESSAGE_CREATE", said | place | {"content": f" {text}"})

    def share(self, person, name, media_type, data, voice=False):
        id = str(next(self._ids))
        self.files[id] = data
        kind = "voice" if voice else media_type if media_type.startswith("image/") else "file"
        url = f"{self.public_url}/download/{id}"
        about = {"content_type": kind, "filename": name, "size": len(data), "url": url}
        self.say(person, "", attachments=[about | ({"voice_wav_url": url} if voice else {})])

    def emit(self, kind, data):
        event = {"op": 0, "id": f"{kind}:{next(self._ids)}", "t": kind, "d": data}
        body, at = json.dumps(event).encode(), str(int(self.now))
        headers = {
            "content-type": "application/json",
            "x-bot-appid": APP_ID,
            "x-signature-timestamp": at,
            "x-signature-ed25519": self._key.sign(at.encode() + body).hex(),
        }
        return self.deliver(Delivery(self.hook_url, headers, body, tries=1))

    async def _token(self, request):
        if await request.json() != {"appId": APP_ID, "clientSecret": SECRET}:
            return {"code": 100016, "message": "invalid appid or secret"}
        self.tokens.append(f"qq-access-token-{next(self._ids)}")
        return {"access_token": self.tokens[-1], "expires_in": "7200"}

    async def _me(self, request):
        return {"id": "7000000000000000001", "username": "Robot", "avatar": ""}

    async def _download(self, request):
        return web.Response(body=self.files[request.match_info["id"]])

    async def _upload(self, request):
        file, info = await request.json(), f"info{next(self._ids)}"
        self._media[info] = file.get("file_name"), file["file_type"], b64decode(file["file_data"])
        return {"file_uuid": info, "file_info": info, "ttl": 86400}

    async def _send(self, request):
        kind, chat = request.match_info["kind"], request.match_info["id"]
        message = await request.json()
        if not message.get("msg_id"):
            raise error(400, 40034102, "主动消息失败, 无权限")
        question, sequence = self.questions.get(message["msg_id"]), message.get("msg_seq", 1)
        if not question or question.place != (kind, chat):
            raise error(400, 40034024, "请求参数msg_id无效或越权")
        if self.now > question.at + WINDOW_S[kind]:
            raise error(400, 40034005, "回复消息msg_id已过期")
        if not 0 < sequence < 2**32:
            raise error(400, 40011000, "请求数据异常")
        if sequence in question.replies:
            raise error(400, 40054005, "消息被去重，请检查请求msgseq")
        if len(question.replies) >= QUOTA[kind]:
            raise error(400, 40034128, "被动回复时间或者次数超过限制")
        if units(text := message["content"]) > MAX_TEXT:
            raise error(400, 40054007, "消息长度超限")
        if re.search(r"https?://(?!example\.com/)", text):
            raise error(400, 40054010, "不允许发送url")
        question.replies.add(sequence)
        file = self._media[message["media"]["file_info"]] if message["msg_type"] == 7 else None
        posted = Posted(f"ROBOT1.0_{next(self._ids)}", text, file=file, request=message)
        self.posted[chat].append(posted)
        return {"id": posted.id, "timestamp": int(self.now)}
