"""LINE's simulator."""

from postgate.adapters.platforms.line import Line
from postgate.domain.platform import Destination
from postgate.testing.conformance import Peer, Reply
from tests.harnesses._hooked import HookedHarness
from tests.simulators.line import CHANNEL_SECRET, TOKEN, LineSimulator


class LineHarness(HookedHarness):
    adapter = Line
    simulator = LineSimulator
    tested_against = (Peer("simulator"), Peer("vendor SDK", "line-bot-sdk"))
    lacks = frozenset({"thread", "mentions"})  # only a textV2 message can mention
    proof_headers = ("X-Line-Signature",)
    sender = f"U{'a' * 28}0001"
    throttle_s = 5

    def settings(self):
        secrets = {"token": TOKEN, "channel_secret": CHANNEL_SECRET}
        return super().settings() | {"platform": "line", **secrets}

    def wrong_credentials(self):
        return {"token": "wrong"}

    def place(self, chat):
        return ("U" if chat.kind == "direct" else "C") + super().place(chat)[1:]

    async def say(self, chat, text, *, mention=True):
        mention = mention and chat.kind != "direct"
        self.last_said[chat] = self.sim.say(self.place(chat), text, self.sender, mention)
        return Destination(self.place(chat))

    def is_write(self, request):
        return request.path.endswith("/push")

    def refusal(self):
        return Reply.json(400, {"message": "Failed to send messages"})

    def throttling(self, wait_s):
        return Reply.json(
            429, {"message": "The API rate limit has been exceeded. Try again later."}
        )
