"""The BlueBubbles simulator."""

from urllib.parse import quote_plus

from postgate.adapters.platforms.imessage import IMessage
from postgate.domain.platform import Destination
from postgate.testing.conformance import Harness, Peer, Reply
from tests.harnesses._hooked import HookedHarness
from tests.simulators.imessage import ADA, PASSWORD, BlueBubblesSimulator, error


class IMessageHarness(HookedHarness):
    adapter = IMessage
    tested_against = (Peer("simulator"),)
    lacks = frozenset({"thread", "mentions", "throttling", "short_heartbeat"})
    webhook = False
    redeliver = Harness.redeliver
    sender = ADA

    async def serve(self):
        self.sim = await self.stack.enter_async_context(BlueBubblesSimulator())
        return self.sim.url

    def settings(self):
        return super().settings() | {"platform": "imessage", "password": PASSWORD, "poll_s": 0.05}

    def wrong_credentials(self):
        return {"password": "wrong"}

    def secrets(self):
        return [PASSWORD, quote_plus(PASSWORD)]

    def place(self, chat):
        if chat.kind == "direct":
            return f"iMessage;-;{super().place(chat)}"
        return f"iMessage;+;chat{chat.number}"

    async def say(self, chat, text, *, mention=True):
        self.sim.add(self.place(chat), "@bot " * (mention and chat.kind != "direct") + text, ADA)
        return Destination(self.place(chat))

    async def send_file(self, chat, file):
        attachments = [self.sim.attachment(file.name, file.media_type, file.data)]
        self.sim.add(self.place(chat), "", ADA, attachments=attachments, isAudioMessage=file.voice)

    async def press(self, chat, button):
        place, kind = self.place(chat), {"👍": "like", "👎": "dislike"}[button.emoji]
        self.sim.tap(place, ADA, self.sim.posted[place][-1].id, kind)

    def is_write(self, request):
        return "/message/text" in request.path or "/message/attachment" in request.path

    def refusal(self):
        failed = {"guid": "F", "error": 22, "text": "private words"}
        return Reply.json(500, error(500, "iMessage Error", "Message failed to send!", failed).body)
