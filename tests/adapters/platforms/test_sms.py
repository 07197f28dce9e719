"""What is particular to SMS through Twilio."""

import time
from dataclasses import replace

import pytest
from pydantic import ValidationError

from postgate.adapters.platforms.sms import SMS
from postgate.domain.content import Content
from postgate.domain.errors import Misconfigured
from postgate.domain.inbound import Message, Receipt
from postgate.domain.markdown import parse
from postgate.domain.outcomes import Refused, Throttled, Unknown
from postgate.domain.platform import Destination
from postgate.testing.conformance import Reply, open_stage
from postgate.testing.conformance.checks.evidence import ANSWER, look, lose
from postgate.testing.conformance.stage import RecordingInbox, new_key
from tests.adapters.platforms.hooked_stage import findings, heard, outcome_of, told_by
from tests.harnesses._hooked import as_webhook
from tests.harnesses.sms import SMSHarness
from tests.simulators.twilio import NUMBER, error, signed

ADA = SMSHarness.sender


@pytest.fixture
async def stage():
    async with open_stage(SMSHarness) as stage:
        yield stage


@pytest.fixture
def sim(stage):
    return stage.harness.sim


async def test_markdown_becomes_plain_text_with_its_addresses(stage):
    await stage.post(Destination(ADA), parse("**See** [the docs](https://example.com/a) `x_y`"))
    assert await stage.harness.texts(stage.chat()) == ["See the docs (https://example.com/a) x_y"]


async def test_a_carriers_failure_arrives_with_its_code(stage, sim):
    posted = await stage.post(Destination(ADA), Content("hi"))
    sim.report(sim.posted[ADA][0], "undelivered", 30007)
    failure = (await heard(stage))[-1]
    assert (failure.chat, failure.message_id, failure.status) == (ADA, posted, "failed")
    assert "30007" in failure.detail


async def test_opting_out_stops_the_turn_and_later_sends_are_refused(stage, sim):
    sim.say(ADA, "Stop")
    assert (await heard(stage))[0].text == "/stop"
    outcome = await stage.create(Destination(ADA), Content("hi"), new_key())
    assert isinstance(outcome, Refused)
    assert "21610" in outcome.detail


async def test_a_short_code_is_a_bot_and_only_phone_numbers_are_written_to(stage, sim):
    sim.say("22395", "Your code is 1234")
    assert (await heard(stage))[0].sender.is_bot
    for chat in ("22395", "6505550001", f"whatsapp:{ADA}"):
        assert isinstance(await stage.create(Destination(chat), ANSWER, new_key()), Refused)


async def test_a_full_queue_is_waited_for_and_a_server_error_is_a_doubt(stage):
    full = Reply.json(400, error(400, 21611, "This 'From' number has too many queued messages"))
    assert isinstance(await outcome_of(stage, full), Throttled)
    broken = Reply.json(500, error(500, 20500, "Internal Server Error"))
    assert isinstance(await outcome_of(stage, broken), Unknown)


@pytest.mark.parametrize("port", ["", ":443"])
async def test_an_address_is_signed_with_or_without_its_port_and_gets_no_text_back(stage, port):
    adapter, inbox = stage.build(webhook_url="https://example.com/hooks/sms"), RecordingInbox()
    for to in (NUMBER, "+15550000000"):
        form = {"MessageSid": f"SM{to}", "From": ADA, "To": to, "Body": "hi"}
        request = as_webhook(signed(f"https://example.com{port}/hooks/sms", form))
        assert await adapter.receive(request, inbox) == (200, b"<Response/>", "text/xml")
    assert [message.id for message in inbox.messages] == [f"SM{NUMBER}"]


async def test_catching_up_reads_every_page_with_files_and_failures(stage, sim):
    await stage.post(Destination(ADA), Content("hi"))
    await stage.stop()
    sim.largest_page = 2
    for number in range(4):
        sim.say(ADA, str(number))
    sim.share(ADA, "a.png", "image/png", b"png")
    sim.report(sim.posted[ADA][0], "failed", 30008)
    await sim.settled()
    await stage.start()
    *texts, photo = stage.inbox.messages
    assert [message.text for message in texts] == ["0", "1", "2", "3"]
    assert [chunk async for chunk in stage.adapter.download(photo.files[0])] == [b"png"]
    assert stage.inbox.items[-1].status == "failed"


async def test_what_came_before_the_first_start_is_not_answered(stage, sim):
    await stage.stop()
    sim.record("inbound", "received", ADA, NUMBER, "last week", ago_s=7 * 86400)
    sim.record("inbound", "received", ADA, NUMBER, "a moment ago", ago_s=10)
    stage.inbox.cursor = None
    await stage.start()
    assert stage.inbox.items == []


async def test_a_missed_webhook_is_made_up_for_once_while_running(stage, sim):
    await stage.stop()
    stage.harness.settings = lambda usual=stage.harness.settings: usual() | {"catch_up_s": 0.01}
    await stage.start()
    sim.record("inbound", "received", ADA, NUMBER, "missed")
    await stage.hears("missed")
    rounds = stage.inbox.times_heard
    await stage.until(lambda: stage.inbox.times_heard > rounds + 2, "further rounds")
    assert [type(item) for item in stage.inbox.items] == [Message]


@pytest.mark.parametrize("ahead_s", [-600, 600])
async def test_a_search_goes_by_twilios_clock(stage, sim, ahead_s):
    sim.clock_ahead_s = ahead_s
    sim.record("outbound-api", "delivered", NUMBER, ADA, ANSWER.text, ago_s=60)
    looked = await look(stage, await lose(stage, Destination(ADA), ANSWER, "lose_reply"))
    assert looked.copies == (sim.posted[ADA][0].id,)


async def test_a_search_turns_pages_until_it_is_past_the_send(stage, sim):
    sim.largest_page = 1
    search = await lose(stage, Destination(ADA), ANSWER, "lose_reply")
    for _ in range(3):
        await stage.post(Destination(ADA), Content("later"))
    since = [each._replace(earlier=False) for each in stage.sightings()]
    looked = await look(stage, replace(search, sightings=since, began_at=time.time() - 60))
    assert looked.copies == (sim.posted[ADA][0].id,)


async def test_where_twilio_changes_the_text_the_search_is_blind_and_the_key_decides(stage, sim):
    sim.account["type"] = "Trial"
    search = await lose(stage, Destination(ADA), ANSWER, "lose_reply")
    assert (await look(stage, search)).extent == "blind"
    await stage.gets(Receipt, lambda receipt: receipt.key == search.key, "the callback")


async def test_the_doctor_names_a_foreign_number_a_wrong_webhook_and_a_trial(stage, sim):
    sim.hook_url, sim.account["type"] = "https://example.com/old", "Trial"
    webhook, trial = await findings(stage, "warning")
    assert ("webhook" in webhook, "trial" in trial) == (True, True)
    stage.adapter = stage.build(number="+15550000000")
    assert await findings(stage, "problem") == ["+15550000000 is not a number of this account"]


async def test_a_suspended_account_is_named(stage, sim):
    sim.account["status"] = "suspended"
    with pytest.raises(Misconfigured, match="suspended"):
        await stage.adapter.identify()


@pytest.mark.parametrize(
    ("setting", "value"), [("number", 15551234567), ("webhook_url", "https://example.com/?a=1")]
)
def test_a_setting_that_would_fail_later_is_refused_now(setting, value):
    with pytest.raises(ValidationError, match=setting):
        SMS.Settings(**SMSHarness().settings() | {setting: value})


async def test_twilios_sdk_accepts_the_simulators_signatures_pages_and_errors(stage, sim):
    sim.say(ADA, "café & more")
    sim.share(ADA, "a.png", "image/png", b"png")
    await stage.post(Destination(ADA), Content("hi"))
    webhooks = [(each.url, each.headers, each.body.decode()) for each in sim.deliveries]
    told = await told_by("twilio==9.14.1", stage, webhooks=webhooks)
    assert told == {
        "valid": [True, True, True],
        "sent": [sim.posted[ADA][1].id, "queued"],
        "received": [["", True], ["café & more", True]],
        "media": ["image/png"],
        "too_long": 21617,
    }
