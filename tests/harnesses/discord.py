"""Discord's simulator."""

from pathlib import PurePosixPath

from postgate.adapters.platforms.discord import Discord
from postgate.domain.platform import Destination
from postgate.testing.conformance import Attachment, HttpHarness, Peer, Reply, Shown
from tests.simulators.discord import ADA, BOT, TOKEN, DiscordSimulator
from tests.simulators.discord.markdown import visible
from tests.simulators.discord.server import rate_limited
from tests.simulators.discord.world import BOT_ROLE, ApiError


class DiscordHarness(HttpHarness):
    adapter = Discord
    tested_against = (Peer("simulator"), Peer("SDK", "discord.py"))
    sender = ADA["id"]

    async def serve(self):
        self.sim = await self.stack.enter_async_context(DiscordSimulator())
        self._channels = {}
        return self.sim.url

    async def start(self):
        await super().start()
        self.sim.advertise(self.url)
        self.sim.gateway.heartbeat_ms = 1000

    def settings(self):
        account = {"platform": "discord", "token": TOKEN, "api_base": f"{self.url}/api/v10"}
        return account | {"allow": [self.sender]}

    def wrong_credentials(self):
        return {"token": "OTAw.simulated.wrong"}

    def secrets(self):
        return [*super().secrets(), *self.sim.interactions, "hm=signed"]

    def channel(self, chat):
        if chat not in self._channels:
            id = self.sim.direct_chat() if chat.kind == "direct" else self.sim.channel()
            id = self.sim.thread(id) if chat.kind == "thread" else id
            self._channels[chat] = self.sim.world.channels[id]
        return self._channels[chat]

    async def say(self, chat, text, *, mention=True):
        channel = self.channel(chat)
        named = mention and chat.kind != "direct"
        self.sim.say(channel.id, f"<@{BOT['id']}> {text}" if named else text)
        if channel.parent:
            return Destination(channel.parent.id, channel.id)
        return Destination(channel.id)

    async def redeliver(self, chat):
        messages = self.channel(chat).messages.values()
        last = next(each for each in reversed(messages) if each["author"] == ADA)
        self.sim.gateway.dispatch_message("MESSAGE_CREATE", last)

    async def send_file(self, chat, file):
        self.sim.say(self.channel(chat).id, "", files=[file[:3]], flags=file.voice << 13)

    async def press(self, chat, button):
        id = self.channel(chat).id
        self.sim.press(id, self.sim.posted(id)[-1]["id"], button.label)

    async def ever_shown(self, chat):
        channel = self.channel(chat)
        return [
            Shown(
                [visible(version["content"]) for version in versions],
                id not in channel.messages,
                [each["label"] for row in versions[-1]["components"] for each in row["components"]],
                next(map(self._file, versions[-1]["attachments"]), None),
            )
            for id, versions in channel.versions.items()
        ]

    def _file(self, file):
        name = PurePosixPath(file["filename"])
        shown = file.get("title", name.stem) + name.suffix
        return Attachment(shown, file["content_type"], self.sim.world.files[file["id"]])

    def mentions(self):
        return [f"<@{self.sender}>", f"<@!{self.sender}>", f"<@&{BOT_ROLE}>", "@everyone", "@here"]

    async def pinged(self, chat):
        return self.channel(chat).pings

    def go_silent(self):
        super().go_silent()
        self.sim.gateway.go_deaf()

    def is_write(self, request):
        return request.method != "GET" and "/messages" in request.path

    def refusal(self):
        return Reply.json(403, ApiError(403, 50013, "Missing Permissions").body)

    def throttling(self, wait_s):
        return Reply.json(429, rate_limited(wait_s).body)
