"""Telegram's simulator, by long polling and by webhook."""

from postgate.adapters.platforms.telegram import Telegram
from postgate.domain.platform import Destination
from postgate.testing.conformance import Attachment, HttpHarness, Peer, Reply, Shown
from tests.simulators.telegram import ADA, SUPERGROUP, TelegramSimulator
from tests.simulators.telegram.server import WRITES
from tests.simulators.telegram.simulator import TOKEN


class TelegramHarness(HttpHarness):
    adapter = Telegram
    tested_against = (Peer("simulator"), Peer("SDK", "aiogram"))
    sender = str(ADA.id)

    async def serve(self):
        self.sim = await self.stack.enter_async_context(TelegramSimulator(seed=self.seed))
        self._topics = {}
        self._last_said = {}
        return self.sim.url

    def settings(self):
        account = {"platform": "telegram", "token": TOKEN, "api_base": self.url}
        return account | {"allow": [self.sender], "poll_timeout_s": 1}

    def wrong_credentials(self):
        return {"token": "4242:wrong"}

    def secrets(self):
        return [TOKEN.partition(":")[2]]

    def _place(self, chat):
        if chat.kind == "direct":
            return 1000 + chat.number, 0
        group = SUPERGROUP - 2 * chat.number - (chat.kind == "thread")
        if chat.kind == "thread" and chat not in self._topics:
            self._topics[chat] = self.sim.create_topic(group)
        return group, self._topics.get(chat, 0)

    async def say(self, chat, text, *, mention=True):
        chat_id, topic = self._place(chat)
        if mention and chat.kind != "direct":
            text = f"@{self.sim.username} {text}"
        self._last_said[chat] = self.sim.say(chat_id, text, sender=ADA, thread=topic)
        return Destination(str(chat_id), str(topic or ""))

    async def redeliver(self, chat):
        self.sim.redeliver(self._last_said[chat])

    async def send_file(self, chat, file):
        chat_id, topic = self._place(chat)
        self.sim.send_file(chat_id, *file, sender=ADA, thread=topic)

    async def press(self, chat, button):
        self.sim.press(self.sim.visible(*self._place(chat))[-1], button.label, sender=ADA)

    async def ever_shown(self, chat):
        return [
            Shown(
                [version.text for version in message.versions],
                message.deleted,
                list(message.buttons),
                message.file and Attachment(*message.file),
            )
            for message in self.sim.ever_shown(*self._place(chat))
        ]

    def mentions(self):
        return ["@ada_lovelace", f"[Ada](tg://user?id={ADA.id})"]

    async def pinged(self, chat):
        return [name for each in self.sim.ever_shown(*self._place(chat)) for name in each.mentions]

    def is_write(self, request):
        return request.path.endswith(WRITES)

    def refusal(self):
        return _error(403, "Forbidden: bot was blocked by the user")

    def throttling(self, wait_s):
        words = f"Too Many Requests: retry after {wait_s}"
        return _error(429, words, parameters={"retry_after": wait_s})


class TelegramWebhookHarness(TelegramHarness):
    webhook = True
    proof_headers = ("X-Telegram-Bot-Api-Secret-Token",)
    signs_body = False

    def settings(self):
        return super().settings() | {"webhook_url": self.hook_url}

    def secrets(self):
        return [*super().secrets(), Telegram.Settings(**self.settings()).secret_token()]


def _error(status, description, **more):
    return Reply.json(
        status, {"ok": False, "error_code": status, "description": description, **more}
    )
