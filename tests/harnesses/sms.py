"""Twilio's simulator."""

from urllib.parse import parse_qsl

from postgate.adapters.platforms.sms import SMS
from postgate.testing.conformance import Peer, Reply
from tests.harnesses._hooked import HookedHarness, as_webhook
from tests.simulators import twilio


class SMSHarness(HookedHarness):
    adapter = SMS
    simulator = twilio.TwilioSimulator
    tested_against = (Peer("simulator"), Peer("vendor SDK", "twilio"), Peer("emulator", "emulate"))
    lacks = frozenset({"group", "thread", "mentions", "documents"})  # MMS keeps no file name
    proof_headers = ("X-Twilio-Signature",)
    sender = "+16505550001"
    throttle_s = 5

    @property
    def retrying_url(self):
        return f"{self.hook_url}#rc=3&rp=all"

    async def start(self):
        await super().start()
        self.sim.hook_url = self.retrying_url

    def settings(self):
        account = {"account_sid": twilio.ACCOUNT_SID, "auth_token": twilio.AUTH_TOKEN}
        number = {"number": twilio.NUMBER, "webhook_url": self.retrying_url}
        return super().settings() | {"platform": "sms", **account, **number}

    def wrong_credentials(self):
        return {"auth_token": "0" * 32}

    async def say(self, chat, text, *, mention=True):
        to = await super().say(chat, text)
        await self.sim.settled()  # Twilio's few retries are over before a person writes again
        return to

    def forgeries(self, genuine):
        yield from super().forgeries(genuine)
        yield genuine._replace(query="key=added")
        form = dict(parse_qsl(genuine.body.decode()))
        yield as_webhook(twilio.signed(f"{self.hook_url}-of-another-channel", form))

    def is_write(self, request):
        return request.method == "POST"

    def refusal(self):
        return Reply.json(
            400, twilio.error(400, 21610, "Attempt to send to unsubscribed recipient")
        )

    def throttling(self, wait_s):
        return Reply.json(429, twilio.error(429, 20429, "Too Many Requests"))
