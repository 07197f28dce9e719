"""The signed webhook channel, with a system that does everything and one that does the least."""

import base64
import json
from datetime import UTC, datetime, timedelta

from postgate.adapters.platforms.webhook import SignedWebhook
from postgate.domain.platform import Destination
from postgate.testing.conformance import Attachment, HttpHarness, Peer, Reply, Shown
from tests.harnesses._hooked import as_webhook
from tests.simulators.webhook import SECRET, WebhookSimulator, signed


class WebhookHarness(HttpHarness):
    adapter = SignedWebhook
    tested_against = (Peer("simulator"), Peer("SDK", "standardwebhooks"))
    lacks = frozenset({"mentions"})
    webhook = True
    proof_headers = ("webhook-id", "webhook-timestamp", "webhook-signature")
    sender = "ada"
    supports, dedupe_s = ("edits", "buttons", "files"), 3600

    async def serve(self):
        simulator = WebhookSimulator(self.hook_url, dedupes=bool(self.dedupe_s))
        self.sim = await self.stack.enter_async_context(simulator)
        self._last_said = {}
        return self.sim.url

    def settings(self):
        account = {"platform": "webhook", "api_base": f"{self.url}/events", "secret": SECRET}
        able = {"supports": self.supports, "dedupe_s": self.dedupe_s}
        return account | able | {"allow": [self.sender]}

    def wrong_credentials(self):
        return {"secret": f"whsec_{'A' * 40}"}

    def place(self, chat):
        return Destination(f"{chat.kind}-{chat.number}", "topic" * (chat.kind == "thread"))

    def _tell(self, type, chat, **data):
        to = self.place(chat)
        sender = {"id": self.sender, "name": "Ada"}
        return self.sim.tell(type, chat=to.chat, thread=to.thread, sender=sender, **data)

    async def say(self, chat, text, *, mention=True):
        said = {"text": text, "direct": chat.kind == "direct", "addressed": mention}
        self._last_said[chat] = self._tell("message", chat, **said)
        return self.place(chat)

    async def redeliver(self, chat):
        self.sim.deliver(self._last_said[chat])

    async def send_file(self, chat, file):
        self.sim.files[ref := f"file-{len(self.sim.files)}"] = file.data
        described = {"name": file.name, "media_type": file.media_type, "voice": file.voice}
        self._tell("message", chat, files=[{"ref": ref, **described}])

    def _messages(self, chat):
        place = self.place(chat)[:2]
        return [each for each in self.sim.messages if (each[0]["chat"], each[0]["thread"]) == place]

    async def press(self, chat, button):
        last = self._messages(chat)[-1][-1]
        [data] = [each["button"] for each in last["buttons"] if each["label"] == button.label]
        self._tell("press", chat, message_id=last["id"], button=data)

    async def ever_shown(self, chat):
        return [
            Shown(
                [each.get("text", "") for each in events if not each.get("deleted")],
                events[-1].get("deleted", False),
                [each["label"] for each in events[-1].get("buttons", ())],
                _file(events[0]),
            )
            for events in self._messages(chat)
        ]

    def forgeries(self, genuine):
        yield from super().forgeries(genuine)
        stale = datetime.now(UTC) - timedelta(minutes=10)
        yield as_webhook(signed("", json.loads(genuine.body), stale))

    def is_write(self, request):
        return not request.body.startswith((b'{"type":"ping"', b'{"type":"file.get"'))

    def refusal(self):
        return Reply(403)


class PlainWebhookHarness(WebhookHarness):
    supports, dedupe_s = (), None


def _file(data):
    if "base64" in data:
        return Attachment(data["name"], data["media_type"], base64.b64decode(data["base64"]))
    return None
