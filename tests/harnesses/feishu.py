"""Feishu's simulator, by long connection and by webhook."""

import time

from postgate.adapters.platforms.feishu import Feishu
from postgate.domain.platform import Destination
from postgate.testing.conformance import Attachment, HttpHarness, Peer, Reply, Shown
from tests.simulators import feishu
from tests.simulators.feishu import ADA, BOT, FeishuSimulator
from tests.simulators.feishu.events import as_webhook, envelope


class FeishuHarness(HttpHarness):
    adapter = Feishu
    tested_against = (Peer("simulator"), Peer("vendor SDK", "lark-oapi"))
    sender = ADA

    async def serve(self):
        # Two intervals outlast an idle HTTP connection, which `go_silent` also silences.
        sim = FeishuSimulator(hook_url=self.hook_url if self.webhook else None, ping_s=2.1)
        self.sim = await self.stack.enter_async_context(sim)
        self._roots = {}
        self._last_said = {}
        return sim.url

    def settings(self):
        app = {"app_id": feishu.APP_ID, "app_secret": feishu.APP_SECRET}
        return {"platform": "feishu", "api_base": self.url, "allow": [ADA], **app}

    def wrong_credentials(self):
        return {"app_secret": "wrong"}

    def secrets(self):
        return [*super().secrets(), *self.sim.api.issued]

    def _place(self, chat):
        id = f"oc_direct{chat.number}" if chat.kind == "direct" else f"oc_group{chat.number}"
        if chat.kind == "thread" and chat not in self._roots:
            id += "t"
            self._roots[chat] = id, self.sim.say(id, "a topic", push=False)
            self._roots[chat][1].at -= 3600
        id, root = self._roots.get(chat, (id, None))
        return id, root.id if root else ""

    async def say(self, chat, text, *, mention=True):
        id, root = self._place(chat)
        mentions = [BOT] if mention and chat.kind != "direct" else []
        self._last_said[chat] = self.sim.say(
            id, "@_user_1 " * len(mentions) + text, mentions=mentions, reply_to=root, in_thread=True
        )
        return Destination(id, root)

    async def redeliver(self, chat):
        self.sim.deliver(self._last_said[chat])

    async def send_file(self, chat, file):
        self.sim.send_file(self._place(chat)[0], *file)

    async def press(self, chat, button):
        self.sim.press(self.sim.ever_shown(*self._place(chat))[-1], button.label)

    async def ever_shown(self, chat):
        return [
            Shown(
                [version.text for version in message.versions],
                message.deleted,
                list(message.buttons),
                (file := self.sim.file_of(message)) and Attachment(*file),
            )
            for message in self.sim.ever_shown(*self._place(chat))
        ]

    def mentions(self):
        return [f"<at id={ADA}></at>", "<at id=all></at>", f'<at user_id="{ADA}">Ada</at>']

    async def pinged(self, chat):
        messages = self.sim.ever_shown(*self._place(chat))
        return [tag for each in messages for version in each.versions for tag in version.tags]

    def is_write(self, request):
        return request.method != "GET" and "/im/v1/messages" in request.path

    def refusal(self):
        words = "The user has stopped the bot from sending messages."
        return Reply.json(400, {"code": 230053, "msg": words})

    def throttling(self, wait_s):
        body = {"code": 99991400, "msg": "request trigger frequency limit"}
        return Reply.json(429, body, {"x-ogw-ratelimit-reset": f"{wait_s:g}"})


class FeishuWebhookHarness(FeishuHarness):
    webhook = True
    proof_headers = ("X-Lark-Signature", "X-Lark-Request-Timestamp", "X-Lark-Request-Nonce")

    def settings(self):
        keys = {"encrypt_key": feishu.ENCRYPT_KEY, "verification_token": feishu.VERIFICATION_TOKEN}
        return super().settings() | {"webhook": True, **keys}

    def forgeries(self, genuine):
        yield from super().forgeries(genuine)
        said = self.sim.say("oc_direct9", "forged", push=False)
        event = envelope("im.message.receive_v1", said.as_event())
        for wrong in ({"token": "another"}, {"create_time": f"{time.time() - 86400:.0f}000"}):
            headers, body = as_webhook(event | {"header": event["header"] | wrong})
            yield genuine._replace(headers={k.lower(): v for k, v in headers.items()}, body=body)
        yield genuine._replace(body=as_webhook(event)[1])
