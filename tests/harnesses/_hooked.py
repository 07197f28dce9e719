"""What the harnesses of platforms built on tests/simulators/hooked.py have in common."""

from postgate.domain.platform import Destination, Webhook
from postgate.testing.conformance import Attachment, HttpHarness, Reply, Shown
from tests.simulators.meta import graph


def as_webhook(delivery):
    query = delivery.url.partition("?")[2]
    return Webhook(delivery.headers, delivery.body, query=query)


class HookedHarness(HttpHarness):
    webhook = True
    simulator: type

    async def serve(self):
        self.sim = await self.stack.enter_async_context(self.simulator(self.hook_url))
        self.last_said = {}
        return self.sim.url

    def settings(self):
        # A direct chat is named by its person, so each chat has another sender.
        return {"api_base": self.url, "allow": ["*"]}

    def place(self, chat):
        return f"{self.sender[:-4]}{chat.number:04}"

    async def say(self, chat, text, *, mention=True):
        self.last_said[chat] = self.sim.say(self.place(chat), text)
        return Destination(self.place(chat))

    async def redeliver(self, chat):
        self.sim.deliver(self.last_said[chat])

    async def send_file(self, chat, file):
        self.sim.share(self.place(chat), *file)

    async def press(self, chat, button):
        self.sim.press(self.place(chat), button.label)

    async def ever_shown(self, chat):
        return [
            Shown([each.text], buttons=[*each.buttons], file=each.file and Attachment(*each.file))
            for each in self.sim.posted[self.place(chat)]
        ]


class GraphHarness(HookedHarness):
    lacks = frozenset({"group", "thread", "mentions"})
    proof_headers = ("X-Hub-Signature-256",)

    def settings(self):
        secrets = {"app_secret": graph.APP_SECRET, "verify_token": graph.VERIFY_TOKEN}
        return super().settings() | {"token": graph.TOKEN, **secrets}

    def wrong_credentials(self):
        return {"token": "EAAGwrong"}

    def forgeries(self, genuine):
        yield from super().forgeries(genuine)
        yield Webhook({}, b"", "GET", "hub.mode=subscribe&hub.verify_token=guess&hub.challenge=1")

    def is_write(self, request):
        is_hint = b'"typing_indicator":' in request.body or b'"sender_action":' in request.body
        return request.path.endswith("/messages") and not is_hint

    def error(self, code, message, subcode=None, headers=None):
        return Reply.json(400, graph.error(code, message, subcode), headers)
