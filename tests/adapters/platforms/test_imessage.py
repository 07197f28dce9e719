"""What is particular to iMessage."""

import itertools
import time

import pytest

from postgate.adapters.platforms.imessage import polling
from postgate.adapters.platforms.imessage.api import PAGE
from postgate.domain.content import Content
from postgate.domain.inbound import Receipt
from postgate.domain.outcomes import Refused, Unknown
from postgate.domain.platform import Destination
from postgate.testing.conformance import Attachment, Chat
from postgate.testing.conformance.checks.evidence import look, lose
from postgate.testing.conformance.stage import new_key, open_stage
from tests.harnesses.imessage import IMessageHarness
from tests.simulators.imessage import ADA, error

CHAT = f"iMessage;-;{ADA}"


@pytest.fixture
async def kit():
    async with open_stage(IMessageHarness) as kit:
        yield kit


@pytest.fixture
def sim(kit):
    return kit.harness.sim


def hours_ago(hours):
    return int((time.time() - hours * 3600) * 1000)


async def test_a_first_start_answers_nothing_that_was_said_before(kit, sim):
    await kit.stop()
    kit.inbox.cursor = None
    sim.add(CHAT, "history", ADA)
    await kit.start()
    await kit.open(Chat(1))
    assert len(kit.inbox.messages) == 1


async def test_a_message_that_reaches_the_mac_late_is_heard_unless_it_is_days_old(kit, sim):
    await kit.open(Chat(1))
    sim.add(CHAT, "synced", ADA, dateCreated=hours_ago(48))
    sim.add(CHAT, "while asleep", ADA, dateCreated=hours_ago(2))
    await kit.hears("while asleep")
    assert len(kit.inbox.items) == 2


async def test_a_row_that_gets_its_chat_after_a_later_one_is_not_skipped(kit, sim):
    row = sim.add(CHAT, "slow", ADA, chats=[])
    await kit.open(Chat(1))
    row["chats"] = [{"guid": CHAT}]
    await kit.hears("slow")
    assert len(kit.inbox.items) == 2


async def test_the_cursor_moves_on_and_survives_a_replaced_database(kit, sim, monkeypatch):
    monkeypatch.setattr(polling, "SETTLE_S", 0)
    for number in range(2 * PAGE + 1):
        sim.add(CHAT, str(number), ADA)
    await kit.until(lambda: kit.inbox.cursor == str(2 * PAGE + 1), "the cursor")
    assert [int(message.text) for message in kit.inbox.items] == [*range(2 * PAGE + 1)]
    await kit.stop()
    sim.rows, sim.numbers = [], itertools.count(1)
    await kit.start()
    await kit.open(Chat(1))


async def test_sms_automatic_replies_other_tapbacks_and_broken_rows_are_not_heard(kit, sim):
    sim.add(CHAT, "by SMS", ADA, handle={"address": ADA, "service": "SMS"})
    sim.add(CHAT, "I'm driving", ADA, isAutoReply=True)
    sim.add(CHAT, "broken", ADA, guid=None)
    sim.tap(CHAT, ADA, "G", "-like")
    await kit.open(Chat(1))
    assert len(kit.inbox.items) == 1


async def test_a_failure_after_the_send_comes_as_a_receipt(kit, sim):
    id = await kit.post(await kit.open(Chat(1)), Content("hi"))
    sim.rows[-1]["error"] = 22
    receipt = await kit.gets(Receipt, bool, "the receipt")
    assert (receipt.chat, receipt.message_id, receipt.status) == (CHAT, id, "failed")


@pytest.mark.parametrize(
    "failure",
    [
        error(500, "iMessage Error", 'Command failed: osascript -e send "private words"'),
        error(400, "Validation Error", "Message is already queued to be sent! (Temp GUID: k)"),
    ],
)
async def test_a_send_that_may_yet_happen_is_unknown_and_quotes_no_text(kit, sim, failure):
    sim.errors.append(failure)
    outcome = await kit.create(Destination(CHAT), Content("private words"), new_key())
    assert isinstance(outcome, Unknown)
    assert "private words" not in outcome.detail


async def test_a_search_reads_on_past_a_full_page(kit, sim):
    to = await kit.open(Chat(1))
    for _ in range(PAGE):
        sim.add(CHAT, "chatter")
    looked = await look(kit, await lose(kit, to, Content("answer"), "lose_reply"))
    assert looked.copies == (sim.rows[-1]["guid"],)


async def test_names_that_the_server_puts_in_a_script_or_a_path_stay_names(kit, sim):
    outcome = await kit.create(Destination('iMessage;-;a"b'), Content("hi"), new_key())
    assert isinstance(outcome, Refused)
    await kit.post(Destination(CHAT), Attachment('../a"$.txt', "text/plain", b"words"))
    assert sim.posted[CHAT][0].file[0] == "_a__.txt"


async def test_the_doctor_names_a_number_that_yaml_took_the_plus_from(kit):
    assert (await kit.build(allow=[15550100001]).diagnose(None))[-1].level == "problem"


async def test_through_a_gateway_an_answer_whose_reply_is_lost_shows_once(stage):
    async with IMessageHarness() as mac:
        await stage.start(channels={"mac": mac.settings()})
        stage.model.next("**Booked.**")
        mac.fail_next("lose_reply")
        await mac.say(Chat(1), "book")
        await stage.delivered()
        assert await mac.texts(Chat(1)) == ["Booked."]
        assert stage.attempts()[:2] == [("create", "unknown"), ("look", "looked")]
