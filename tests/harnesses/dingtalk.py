"""DingTalk's simulator, with a card template and without."""

from postgate.adapters.platforms.dingtalk import DingTalk
from postgate.domain.platform import Destination
from postgate.testing.conformance import Attachment, HttpHarness, Peer, Reply, Shown
from tests.simulators.dingtalk import ADA, CLIENT_ID, CLIENT_SECRET, TEMPLATE, DingTalkSimulator

WRITES = ("batchSend", "/send", "Recall", "/recall", "createAndDeliver", "sendBySession")


class DingTalkHarness(HttpHarness):
    adapter = DingTalk
    tested_against = (Peer("simulator"), Peer("vendor SDK", "dingtalk-stream"))
    lacks = frozenset({"thread", "unaddressed", "catch_up", "short_heartbeat"})
    sender = ADA
    throttle_s = 2  # DingTalk states no wait

    async def serve(self):
        self.sim = await self.stack.enter_async_context(DingTalkSimulator())
        self._last_said = {}
        return self.sim.url

    def settings(self):
        app = {"client_id": CLIENT_ID, "client_secret": CLIENT_SECRET, "card_template": TEMPLATE}
        # A person has one direct chat with a robot, so each further one is someone else's.
        return {"platform": "dingtalk", "api_base": self.url, "allow": ["*", ADA], **app}

    def wrong_credentials(self):
        return {"client_secret": "wrong"}

    def secrets(self):
        return [CLIENT_SECRET, *self.sim.api.issued, *self.sim.api.sessions]

    def _id(self, chat):
        if chat.kind == "direct":
            return ADA if chat.number == 1 else f"bo{chat.number}"
        return f"cid{chat.number}+/=="

    async def say(self, chat, text, *, mention=True):
        id, direct = self._id(chat), chat.kind == "direct"
        if direct or mention:  # DingTalk takes the mention out, and leaves its space
            self._last_said[chat] = await self.sim.say(id, text if direct else f" {text}")
        return Destination(f"user:{id}" if direct else id)

    async def redeliver(self, chat):
        await self.sim.deliver(self._last_said[chat])

    def dropped(self):
        unheard = (*self.sim.stream.stranded, *self.sim.stream.unacknowledged.values())
        return {data["text"]["content"].strip() for data in unheard if "text" in data}

    async def send_file(self, chat, file):
        await self.sim.send_file(self._id(chat), *file)

    async def press(self, chat, button):
        await self.sim.press(self.sim.ever_shown(self._id(chat))[-1], button.label)

    async def ever_shown(self, chat):
        return [
            Shown(
                [version.text for version in message.versions],
                message.deleted,
                list(message.buttons),
                message.file and Attachment(*message.file),
            )
            for message in self.sim.ever_shown(self._id(chat))
        ]

    def mentions(self):
        return [f"<a atId={ADA}>Ada</a>", f"@{ADA}", "@ALL"]

    async def pinged(self, chat):
        messages = self.sim.ever_shown(self._id(chat))
        tags = [tag for each in messages for version in each.versions for tag in version.tags]
        fields = (b'"at"', b"atUserIds", b"cardAtUserIds")
        return tags + [name for name in fields for r in self.proxy.requests if name in r.body]

    def is_write(self, request):
        edits = request.method == "PUT" and b"staticMsgContent" in request.body
        return edits or request.path.endswith(WRITES)

    def refusal(self):
        return Reply.json(400, {"code": "bot.forbidden.sendMessage", "message": "账户被禁言"})

    def throttling(self, wait_s):
        code = "Forbidden.AccessDenied.QpsLimitForAppkeyAndApi"
        return Reply.json(403, {"code": code, "message": "qps limit"})


class DingTalkPlainHarness(DingTalkHarness):
    def settings(self):
        return super().settings() | {"card_template": None}
