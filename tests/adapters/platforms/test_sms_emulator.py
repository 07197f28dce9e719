"""The SMS adapter against Vercel's `emulate`, a Twilio that we did not write."""

from functools import partial

import httpx
import pytest

from postgate.domain.content import Content
from postgate.domain.errors import Misconfigured
from postgate.domain.inbound import Receipt
from postgate.domain.platform import Destination
from postgate.testing.conformance import open_stage
from postgate.testing.conformance.checks.evidence import ANSWER, look, lose
from tests.harnesses._hooked import HookedHarness
from tests.harnesses.sms import SMSHarness
from tests.simulators.emulate import emulated
from tests.simulators.twilio import ACCOUNT_SID, AUTH_TOKEN

NUMBER = "+15557654321"  # the emulator has an account of its own, with the usual number
ADA = SMSHarness.sender


class EmulatedTwilio(SMSHarness):
    start = HookedHarness.start

    def __init__(self, scratch, hook_url):
        super().__init__(hook_url)
        self.scratch = scratch

    def settings(self):
        # Unlike Twilio, the emulator would sign the fragment that asks for retries.
        return super().settings() | {"number": NUMBER, "webhook_url": self.hook_url}

    async def serve(self):
        account = {"sid": ACCOUNT_SID, "auth_token": AUTH_TOKEN}
        number = {"phone_number": NUMBER, "sms_url": self.hook_url}
        seed = {"account": account, "phone_numbers": [number]}
        return await self.stack.enter_async_context(emulated("twilio", seed, self.scratch))

    async def simulate(self, what, **form):
        async with httpx.AsyncClient(auth=(ACCOUNT_SID, AUTH_TOKEN), trust_env=False) as client:
            reply = await client.post(f"{self.url}/_twilio/simulate/{what}", data=form)
        reply.raise_for_status()

    async def say(self, chat, text, *, mention=True):
        await self.simulate("inbound-message", From=ADA, To=NUMBER, Body=text)
        return Destination(ADA)


@pytest.fixture
async def stage(tmp_path):
    async with open_stage(partial(EmulatedTwilio, tmp_path)) as stage:
        yield stage


async def test_a_conversation_with_its_receipts_and_a_restart(stage):
    assert [each.level for each in await stage.adapter.diagnose(None)] == ["ok"]
    with pytest.raises(Misconfigured):
        await stage.build(**stage.harness.wrong_credentials()).identify()
    await stage.harness.say(stage.chat(), "café & 😀")
    assert (await stage.hears("café")).text == "café & 😀"
    posted = await stage.post(Destination(ADA), Content("hello"))
    await stage.harness.simulate("message-status", MessageSid=posted, Status="undelivered")
    failure = await stage.gets(Receipt, lambda each: each.status == "failed", "the failure")
    assert (failure.chat, failure.message_id) == (ADA, posted)
    await stage.stop()
    await stage.harness.say(stage.chat(), "meanwhile")
    await stage.start()
    assert [message.text for message in stage.inbox.messages] == ["café & 😀", "meanwhile"]


async def test_the_log_and_the_callback_agree_on_a_send_whose_reply_was_lost(stage):
    to = await stage.open(stage.chat())
    await stage.post(to, ANSWER)
    never = await look(stage, await lose(stage, to, ANSWER, "lose_request"))
    assert (never.extent, never.copies) == ("done", ())
    search = await lose(stage, to, ANSWER, "lose_reply")
    receipt = await stage.gets(Receipt, lambda each: each.key == search.key, "the callback")
    assert (await look(stage, search)).copies == (receipt.message_id,)
