"""A real Synapse."""

from collections import defaultdict

import anyio

from postgate.adapters.platforms.matrix import Matrix
from postgate.domain.platform import Destination
from postgate.testing.conformance import Attachment, HttpHarness, Peer, Reply, Shown
from tests.simulators.synapse import Account, shared_synapse


class MatrixHarness(HttpHarness):
    adapter = Matrix
    tested_against = (Peer("real server", "Synapse"),)
    sender = "@ada:localhost"
    account = Account("@bot:localhost", "token")

    async def serve(self):
        self._server = shared_synapse()
        self.account = self._server.register("Post Bot")
        self._ada = await self.stack.enter_async_context(self._server.person("Ada"))
        self._bot = await self.stack.enter_async_context(self._server.person(self.account))
        self.sender = self._ada.id
        self._places = {}
        self._opening = defaultdict(anyio.Lock)
        return self._server.url

    def settings(self):
        account = {"platform": "matrix", "api_base": self.url, "token": self.account.token}
        return account | {"allow": [self.sender], "poll_timeout_s": 1, "rate_limit": None}

    def wrong_credentials(self):
        return {"token": "wrong"}

    async def _place(self, chat):
        async with self._opening[chat]:
            if chat not in self._places:
                self._places[chat] = await self._open(chat)
        return self._places[chat]

    async def _open(self, chat):
        others = [] if chat.kind == "direct" else [self._server.register("Bo").user_id]
        room = await self._ada.create_room(self._bot.id, *others)
        await self._bot.join(room)
        root = await self._ada.write(room, "A topic") if chat.kind == "thread" else ""
        return Destination(room, root)

    async def say(self, chat, text, *, mention=True):
        to = await self._place(chat)
        called = self._bot.id if mention and chat.kind != "direct" else None
        text = f"Post Bot: {text}" if called else text
        await self._ada.write(to.chat, text, mention=called, thread=to.thread)
        return to

    async def send_file(self, chat, file):
        await self._ada.send_file((await self._place(chat)).chat, *file)

    async def press(self, chat, button):
        room = (await self._place(chat)).chat
        await self._ada.react(room, (await self._ada.sees(room, self._bot.id))[-1].id, button.emoji)

    async def ever_shown(self, chat):
        to = await self._place(chat)
        return [
            Shown(message.versions, message.deleted, file=await self._file(message.content))
            for message in await self._ada.ever_saw(to.chat, self._bot.id)
            if message.thread == to.thread or message.deleted  # deleting erases the relation
        ]

    async def _file(self, content):
        if "url" not in content:
            return None
        data = await self._ada.download(content["url"])
        return Attachment(content["filename"], content["info"]["mimetype"], data)

    def mentions(self):
        return ["@room", "Ada", self.sender]

    async def pinged(self, chat):
        return [self.sender] * await self._ada.highlights((await self._place(chat)).chat)

    def is_write(self, request):
        return "/send/" in request.path or "/redact/" in request.path

    def refusal(self):
        return Reply.json(403, {"errcode": "M_FORBIDDEN", "error": "User not in room"})

    def throttling(self, wait_s):
        error = {"errcode": "M_LIMIT_EXCEEDED", "retry_after_ms": int(wait_s * 1000)}
        return Reply.json(429, error)
