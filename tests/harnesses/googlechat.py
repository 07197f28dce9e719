"""The Google Chat simulator, for a Chat app and for a Workspace add-on."""

import re

from postgate.adapters.platforms.googlechat import GoogleChat
from postgate.domain.platform import Destination
from postgate.testing.conformance import Peer, Reply, Shown
from tests.harnesses._hooked import HookedHarness
from tests.simulators import commonmark, googlechat


class GoogleChatHarness(HookedHarness):
    adapter = GoogleChat
    simulator = googlechat.GoogleChatSimulator
    tested_against = (Peer("simulator"), Peer("vendor SDK", "google-apps-chat"))
    lacks = frozenset({"unaddressed", "catch_up", "voice"})
    proof_headers = ("Authorization",)
    signs_body = False
    sender = googlechat.ADA["name"]

    def settings(self):
        return {
            "platform": "googlechat",
            "allow": [self.sender],
            "key": googlechat.key_file(),
            "project_number": googlechat.PROJECT_NUMBER,
            "threads": False,
            "api_base": self.url,
            "token_url": f"{self.url}/token",
            "keys_url": f"{self.url}/keys",
        }

    def wrong_credentials(self):
        return {"key": googlechat.key_file("stranger")}

    def secrets(self):
        return ["PRIVATE KEY", "ya29.token-"]

    def place(self, chat):
        return f"spaces/{'DM' if chat.kind == 'direct' else 'AA'}{chat.number}"

    def _thread(self, chat):
        return f"{self.place(chat)}/threads/topic" if chat.kind == "thread" else ""

    def _sent(self, chat):
        return self.sim.posted[self.place(chat), self._thread(chat)]

    async def say(self, chat, text, *, mention=True):
        self.last_said[chat] = self.sim.say(self.place(chat), text, thread=self._thread(chat))
        return Destination(self.place(chat), self._thread(chat))

    async def send_file(self, chat, file):
        self.sim.share(self.place(chat), file.name, file.media_type, file.data)

    async def press(self, chat, button):
        self.sim.press(self.place(chat), button.label, self._thread(chat))

    async def ever_shown(self, chat):
        return [
            Shown(
                [_visible(version) for version in self.sim.versions[name]],
                name in self.sim.deleted,
                [button["text"] for button in googlechat.buttons_of(self.sim.versions[name][-1])],
            )
            for name in self._sent(chat)
        ]

    def mentions(self):
        return ["<users/all>", "<users/1001>", '<chat-user data-user="users/all">']

    async def pinged(self, chat):
        texts = [each["text"] for name in self._sent(chat) for each in self.sim.versions[name]]
        return re.findall(r"<(?:users/|chat-user)[^>]*", " ".join(texts))

    def forgeries(self, genuine):
        yield from super().forgeries(genuine)
        for headers in self.sim.signer.wrong_headers():
            yield genuine._replace(headers=headers)

    def is_write(self, request):
        return request.method != "GET" and "/messages" in request.path

    def refusal(self):
        said = "This Chat app is not a member of this space."
        return Reply.json(403, googlechat.error(403, "PERMISSION_DENIED", said).body)


class GoogleChatAddOnHarness(GoogleChatHarness):
    simulator = googlechat.AddOnSimulator

    def settings(self):
        return super().settings() | {"add_on": True, "endpoint_url": googlechat.ENDPOINT}

    def forgeries(self, genuine):
        yield from super().forgeries(genuine)
        another = googlechat.ADD_ON.replace(googlechat.PROJECT_NUMBER, "999")
        for claims in ({"email": another}, {"email": None}, {"email_verified": False}):
            yield genuine._replace(headers=self.sim.signer.headers(**claims))


def _visible(message):
    assert message["markupSyntax"] == "MARKUP_SYNTAX_MARKDOWN"
    return commonmark.read(message["text"], soft_break=" ").text
