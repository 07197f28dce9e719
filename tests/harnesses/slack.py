"""Slack's simulator, by Socket Mode and by the Events API."""

import json
import time

from postgate.adapters.platforms.slack import Slack
from postgate.domain.platform import Destination, Webhook
from postgate.testing.conformance import Attachment, HttpHarness, Peer, Reply, Shown
from tests.simulators.slack import SlackSimulator, blocks
from tests.simulators.slack.events import SIGNING_SECRET
from tests.simulators.slack.server import APP_TOKEN, TOKEN

WRITES = (
    "chat.postMessage",
    "chat.update",
    "chat.delete",
    "files.completeUploadExternal",
    "files.delete",
)


class SlackHarness(HttpHarness):
    adapter = Slack
    tested_against = (
        Peer("simulator"),
        Peer("vendor SDK", "slack_sdk"),
        Peer("emulator", "emulate"),
    )
    sender = "U0ADA"

    async def serve(self):
        self.sim = await self.stack.enter_async_context(SlackSimulator())
        self._threads = {}
        self._last_said = {}
        return self.sim.url

    def settings(self):
        account = {"platform": "slack", "token": TOKEN, "api_base": self.url}
        return account | {"allow": [self.sender], "threads": False} | self.receiving()

    def receiving(self):
        return {"app_token": APP_TOKEN, "ping_s": 1}

    def wrong_credentials(self):
        return {"token": "xoxb-1-2-wrong"}

    def secrets(self):
        return [*super().secrets(), "c0ffee"]  # the end of each socket's ticket

    def _place(self, chat):
        id = {"direct": "D1", "group": "C1", "thread": "C2"}[chat.kind] + f"{chat.number:08}"
        self.sim.chats.setdefault(id, {})
        if chat.kind == "thread" and chat not in self._threads:
            self._threads[chat] = self.sim.write(id, "A new subject", user="U0BO")["ts"]
        return id, self._threads.get(chat)

    async def say(self, chat, text, *, mention=True):
        id, thread = self._place(chat)
        self.sim.write(id, text, thread=thread, mention=mention and chat.kind != "direct")
        self._last_said[chat] = self.sim.envelopes[-1]
        return Destination(id, thread or "")

    async def redeliver(self, chat):
        self.sim.redeliver(self._last_said[chat])

    async def send_file(self, chat, file):
        id, thread = self._place(chat)
        fields = {"subtype": "slack_audio"} if file.voice else {}
        self.sim.share(id, file.name, file.data, file.media_type, thread=thread, file_fields=fields)

    async def press(self, chat, button):
        id, _ = self._place(chat)
        self.sim.press(id, self.sim.posted(id)[-1]["ts"], button.label)

    async def ever_shown(self, chat):
        id, thread = self._place(chat)
        return [
            self._shown(id, versions)
            for versions in self.sim.versions[id].values()
            if versions[0].get("thread_ts") == thread
        ]

    def _shown(self, id, versions):
        last = versions[-1]
        if files := last.get("files"):
            file, now = files[0], self.sim.files[files[0]["id"]]
            data = self.sim.file_bytes[file["id"]]
            return Shown([""], not now, file=Attachment(file["name"], file["mimetype"], data))
        labels = [button["text"]["text"] for button in blocks.buttons(last)]
        texts = [blocks.visible_text(version) for version in versions]
        return Shown(texts, last["ts"] not in self.sim.chats[id], labels)

    def mentions(self):
        return ["<@U0ADA>", "<!channel>", "<!here>", "<!everyone>", "<!subteam^S0OPS>", "@here"]

    async def pinged(self, chat):
        id, _ = self._place(chat)
        return [name for ts in self.sim.versions[id] for name in self.sim.mentioned[id, ts]]

    def is_write(self, request):
        return request.path.endswith(WRITES)

    def refusal(self):
        return error("channel_not_found")

    def throttling(self, wait_s):
        return error("ratelimited", 429, {"retry-after": str(wait_s)})


class SlackWebhookHarness(SlackHarness):
    webhook = True
    proof_headers = ("X-Slack-Signature", "X-Slack-Request-Timestamp")
    lacks = frozenset({"short_heartbeat"})

    async def start(self):
        await super().start()
        self.sim.request_url = self.hook_url

    def receiving(self):
        return {"signing_secret": SIGNING_SECRET}

    def forgeries(self, genuine):
        yield from super().forgeries(genuine)
        envelope = {"type": "events_api", "payload": json.loads(genuine.body)}
        for at in (time.time() - 360, time.time() + 360):
            yield Webhook(*self.sim.webhook(envelope, at=at))
        yield Webhook(*self.sim.webhook(envelope, secret="another app's secret"))


def error(code, status=200, headers=None):
    return Reply.json(status, {"ok": False, "error": code}, headers)
