"""QQ's simulator."""

import re

from postgate.adapters.platforms.qq import QQ
from postgate.domain.platform import Destination
from postgate.testing.conformance import Peer, Reply
from tests.harnesses._hooked import HookedHarness
from tests.simulators.qq import APP_ID, SECRET, QQSimulator, error


class QQHarness(HookedHarness):
    adapter = QQ
    simulator = QQSimulator
    tested_against = (Peer("simulator"), Peer("SDK", "nonebot-adapter-qq"))
    lacks = frozenset({"thread", "unaddressed", "redelivery", "catch_up"})
    proof_headers = ("X-Signature-Ed25519", "X-Signature-Timestamp")
    sender = f"{'E' * 28}0001"

    def settings(self):
        return super().settings() | {"platform": "qq", "app_id": APP_ID, "secret": SECRET}

    def wrong_credentials(self):
        return {"secret": "wrong"}

    def secrets(self):
        return [SECRET, *self.sim.tokens]

    def place(self, chat):
        return ("E" if chat.kind == "direct" else "C") + super().place(chat)[1:]

    async def say(self, chat, text, *, mention=True):
        if chat.kind == "direct":
            return await super().say(chat, text)
        self.last_said[chat] = self.sim.say(self.sender, text, self.place(chat))
        return Destination(f"group:{self.place(chat)}")

    def mentions(self):
        tags = [f'<qqbot-at-user id="{self.sender}" />', "<qqbot-at-everyone />"]
        return [*tags, f"<@{self.sender}>", "@everyone"]

    async def pinged(self, chat):
        texts = " ".join(each.text for each in self.sim.posted[self.place(chat)])
        return re.findall("<qqbot-at|<@|@everyone", texts)

    def is_write(self, request):
        return request.path.endswith("/messages")

    def refusal(self):
        return Reply.json(400, error(400, 40054013, "用户拒收消息").body)

    def throttling(self, wait_s):
        return Reply.json(400, error(400, 22009, "msg limit exceed").body)
