"""What people do in DingTalk, and what they see."""

import json
import secrets
import time

from aiohttp.test_utils import TestServer

from tests.simulators.dingtalk.api import CLIENT_ID, Api
from tests.simulators.dingtalk.stream import MESSAGES, PRESSES, Stream

ADA = "ada042"
CORP, ROBOT = "dingcorp", "$:LWCP_v1:$robot"
SESSION_S = 90 * 60


class DingTalkSimulator:
    def __init__(self):
        self.stream = Stream()
        self.api = Api(self.stream)

    async def __aenter__(self):
        self._server = TestServer(self.api.application(), host="127.0.0.1")
        await self._server.start_server(access_log=None)
        self.url = f"http://127.0.0.1:{self._server.port}"
        return self

    async def __aexit__(self, *_):
        await self.stream.aclose()
        await self._server.close()

    async def say(self, chat, text, **fields):
        return await self.send(chat, msgtype="text", text={"content": text}, **fields)

    async def send(self, chat, session_s=SESSION_S, **fields):
        """In a direct chat, the sender is the user that it is named after."""
        group, session = chat.startswith("cid"), secrets.token_hex(16)
        user, expires_at = ADA if group else chat, time.time() + session_s
        self.api.sessions[session] = (chat, expires_at)
        data = {
            "msgId": f"msg{secrets.token_hex(8)}==",
            "conversationId": chat if group else f"cid{chat}=",
            "conversationType": "2" if group else "1",
            "senderId": f"$:LWCP_v1:${user}",
            "senderStaffId": user,
            "senderNick": "Ada",
            "senderCorpId": CORP,
            "chatbotCorpId": CORP,
            "chatbotUserId": ROBOT,
            "robotCode": CLIENT_ID,
            "createAt": time.time_ns() // 10**6,
            "sessionWebhook": f"{self.stream.origin}/robot/sendBySession?session={session}",
            "sessionWebhookExpiredTime": int(expires_at * 1000),
            **({"isInAtList": True, "atUsers": [{"dingtalkId": ROBOT}]} if group else {}),
            **fields,
        }
        await self.deliver(data)
        return data

    async def deliver(self, data):
        return await self.stream.push(MESSAGES, data)

    async def send_file(self, chat, name, media_type, data, voice=False):
        code = secrets.token_hex(8)
        self.api.files[code] = (name, media_type, data)
        kind = "audio" if voice else "picture" if media_type.startswith("image/") else "file"
        named = {"fileName": name} if kind == "file" else {}
        return await self.send(chat, msgtype=kind, content={"downloadCode": code, **named})

    async def press(self, message, label, user=ADA):
        action = {"cardPrivateData": {"actionIds": [message.buttons[label]], "params": {}}}
        data = {"type": "actionCallback", "corpId": CORP, "userId": user, "extension": "{}"}
        await self.stream.push(
            PRESSES, data | {"outTrackId": message.card, "content": json.dumps(action)}
        )

    def ever_shown(self, chat):
        return [message for message in self.api.messages if message.chat == chat]
