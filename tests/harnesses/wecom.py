"""WeCom's simulator. Writes travel in frames, so the simulator makes their faults itself."""

import re

from postgate.adapters.platforms.wecom import WeCom
from postgate.domain.platform import Destination
from postgate.testing.conformance import Attachment, Peer, Shown
from tests.simulators import commonmark
from tests.simulators.sdk_clients import until
from tests.simulators.tcp import TcpHarness
from tests.simulators.wecom import BOT_ID, SECRET, WRITES, WeComSimulator


class WeComHarness(TcpHarness):
    adapter = WeCom
    tested_against = (Peer("simulator"), Peer("vendor SDK", "wecom-aibot-python-sdk"))
    # A voice note comes as WeCom's transcript.
    lacks = frozenset(
        {"thread", "unaddressed", "redelivery", "catch_up", "short_heartbeat", "voice"}
    )
    sender = "ada0001"
    port = 1

    async def start(self):
        self.sim = await self.stack.enter_async_context(WeComSimulator())
        self.sim.fault_for = self.fault_for
        self.port = await self.relay(int(self.sim.url.rpartition(":")[2]))

    def settings(self):
        bot = {"bot_id": BOT_ID, "secret": SECRET, "api_base": f"http://127.0.0.1:{self.port}"}
        return {"platform": "wecom", "allow": ["*"], **bot}

    def wrong_credentials(self):
        return {"secret": "wrong"}

    def place(self, chat):
        return (1, f"ada{chat.number:04}") if chat.kind == "direct" else (2, f"wr{chat.number}")

    async def connected(self):
        await until(lambda: self.sim.subscriber is not None)

    async def say(self, chat, text, *, mention=True):
        await self.connected()
        _, id = self.place(chat)
        if chat.kind == "direct":
            await self.sim.say(id, text={"content": text})
            return Destination(id)
        await self.sim.say(self.sender, id, text={"content": f"@Robot\u2005{text}"})
        return Destination(f"group:{id}")

    async def redeliver(self, chat):
        await self.sim.push(self.sim.last_said)

    async def send_file(self, chat, file):
        kind = "image" if file.media_type.startswith("image/") else "file"
        await self.sim.say(self.place(chat)[1], **{kind: self.sim.media(file.name, file.data)})

    async def ever_shown(self, chat):
        return [
            Shown(
                [commonmark.read(version).text for version in bubble.versions],
                file=bubble.file and Attachment(*bubble.file),
            )
            for bubble in self.sim.bubbles[self.place(chat)]
        ]

    def mentions(self):
        return [f"<@{self.sender}>", "<@all>"]

    async def pinged(self, chat):
        versions = (each for b in self.sim.bubbles[self.place(chat)] for each in b.versions)
        return re.findall(r"<@(\w+)>", " ".join(versions))

    def is_write(self, data):
        return data in WRITES  # the relay's bytes are masked, and never match

    refusal = breakdown = None
