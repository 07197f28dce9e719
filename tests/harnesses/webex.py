"""The Webex simulator."""

import re

from postgate.adapters.platforms.webex import Webex
from postgate.domain.platform import Destination
from postgate.testing.conformance import Attachment, Peer, Reply, Shown
from tests.harnesses._hooked import HookedHarness
from tests.simulators import commonmark, webex


class WebexHarness(HookedHarness):
    adapter = Webex
    simulator = webex.WebexSimulator
    tested_against = (Peer("simulator"), Peer("vendor SDK", "webexpythonsdk"))
    lacks = frozenset({"unaddressed"})
    proof_headers = ("X-Spark-Signature",)
    sender = webex.ADA["personId"]

    async def serve(self):
        self._roots = {}
        return await super().serve()

    def settings(self):
        account = {"platform": "webex", "token": webex.TOKEN, "api_base": self.url}
        return account | {"allow": [self.sender], "webhook_url": self.hook_url, "catch_up_s": 1}

    def wrong_credentials(self):
        return {"token": "regenerated"}

    def secrets(self):
        return [*super().secrets(), Webex.Settings(**self.settings()).webhook_secret()]

    def place(self, chat):
        return f"{chat.kind}-room-{chat.number}"

    def _parent(self, chat):
        if chat.kind == "thread" and chat not in self._roots:
            self._roots[chat] = {"parentId": self.sim.add(self.place(chat), text="Plans")["id"]}
        return self._roots.get(chat, {})

    async def say(self, chat, text, *, mention=True):
        self.last_said[chat] = self.sim.say(self.place(chat), text, **self._parent(chat))
        await self.sim.settled()
        return Destination(self.place(chat), *self._parent(chat).values())

    async def redeliver(self, chat):
        self.sim.notify(self.last_said[chat])

    async def send_file(self, chat, file):
        address = self.sim.keep(file.name, file.media_type, file.data)
        self.sim.say(self.place(chat), "", files=[address], isVoiceClip=file.voice)

    def _sent(self, chat):
        messages = map(self.sim.messages.get, self.sim.versions)
        return [
            each
            for each in messages
            if each["roomId"] == self.place(chat)
            and each.get("parentId") == self._parent(chat).get("parentId")
        ]

    async def ever_shown(self, chat):
        return [self._shown(message) for message in self._sent(chat)]

    def _shown(self, message):
        versions = self.sim.versions[message["id"]]
        files = [self.sim.files[url.rpartition("/")[2]] for url in message.get("files", ())]
        return Shown(
            [commonmark.read(version, soft_break=" ").text for version in versions],
            message["id"] in self.sim.deleted,
            file=Attachment(*files[0]) if files else None,
        )

    def mentions(self):
        return [
            "<@all>",
            "<@personEmail:ada@example.com|Ada>",
            "<spark-mention>Ada</spark-mention>",
        ]

    async def pinged(self, chat):
        texts = [text for each in self._sent(chat) for text in self.sim.versions[each["id"]]]
        return re.findall(r"<(?:@|spark-mention)[^>]*", " ".join(texts))

    def is_write(self, request):
        return request.method != "GET" and request.path.startswith("/v1/messages")

    def refusal(self):
        return Reply.json(404, webex.error(404, "Could not find a room with provided ID.").body)
