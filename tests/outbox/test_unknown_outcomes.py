"""A send whose reply is lost, on a platform with neither idempotency keys nor history."""

import anyio
import msgspec
import pytest

from postgate.domain import reports
from postgate.domain.content import PLACEHOLDER
from postgate.domain.events import AttemptStarted
from postgate.domain.outcomes import HANDLE, Accepted
from tests.simulators.model import Pause, Wait
from tests.simulators.telegram import BASIC_GROUP, SUPERGROUP, Drop, Hang, Refuse, ServerError
from tests.stage import until

ANSWER = "Table booked for seven."


def ask(stage, chat, thread=0):
    stage.telegram.say(chat, f"@{stage.telegram.username} book", thread=thread)


@pytest.mark.parametrize("write", ["applied", "lost"])
@pytest.mark.parametrize("fault", [Drop, ServerError, Hang])
async def test_the_person_sees_one_answer_whether_or_not_the_write_landed(stage, fault, write):
    await stage.start(channel={"send_timeout_s": 1})
    stage.model.next(ANSWER)
    stage.telegram.fail(fault(write=write))
    ask(stage, 101)

    await stage.delivered()
    await stage.shows(101, ANSWER)
    assert stage.telegram.peak_copies(101, ANSWER) == 1
    assert stage.attempts()[:2] == [("create", "unknown"), ("look", "looked")]
    assert (stage.posts()[0].in_doubt, stage.model.count) == (False, 1)


async def test_the_next_answer_does_not_come_between_the_parts_of_one_whose_edit_was_lost(stage):
    await stage.start()
    go_on = anyio.Event()
    stage.model.next("Opening words. " * 8, Wait(go_on), "And more. " * 500)
    stage.model.next(ANSWER)
    stage.telegram.say(101, "tell me a lot")
    await stage.sees(101, "Opening words.")
    stage.telegram.fail(Drop(), "editMessageText", when=lambda call: "▍" not in call.text, times=2)
    stage.telegram.say(101, "book")
    go_on.set()

    await stage.delivered(2)
    assert [text == ANSWER for text in stage.telegram.texts(101)] == [False, False, True]


@pytest.mark.parametrize("write", ["applied", "lost"])
@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize("place", ["private", "group", "topic"])
async def test_it_holds_in_every_kind_of_chat_streamed_or_not(stage, place, stream, write):
    await stage.start(channel={"stream": stream})
    chat = {"private": 101, "group": BASIC_GROUP, "topic": SUPERGROUP}[place]
    thread = stage.telegram.create_topic(chat) if place == "topic" else 0
    stage.model.next("Opening words. " * 8, Pause(0.4), ANSWER)
    stage.telegram.fail(Drop(write=write))
    ask(stage, chat, thread)

    await stage.delivered()
    await stage.shows(chat, "Opening words. " * 8 + ANSWER, thread=thread)
    assert len([m for m in stage.telegram.ever_shown(chat) if "Opening" in m.text]) == 1


async def test_a_late_reply_that_adds_to_the_id_does_not_make_the_answer_a_stray(stage):
    gateway = await stage.start()
    stage.model.next(ANSWER)
    stage.telegram.fail(Drop(write="applied"))
    ask(stage, 101)
    await stage.delivered()
    started = "SELECT data FROM postgate.events WHERE type = 'AttemptStarted' ORDER BY seq"
    lost = msgspec.convert(stage.sql(started)[0].data, AttemptStarted)
    reply = Accepted(f"{stage.posts()[0].message_ids[0]}{HANDLE}a key for deleting it")

    def hear_late(chat):
        reports.report(chat, lost, reply, channel.means)
        return chat.post(lost.post).litter

    channel = gateway.channels["tg"]
    assert reply.message_id not in await gateway.log.change(channel.ref("101"), hear_late)


async def test_a_write_that_lands_after_the_fence_is_swept_away(stage):
    await stage.start()
    stage.model.next(ANSWER)
    stage.telegram.fail(Drop(write="late"))
    ask(stage, 101)
    await stage.delivered()
    stage.telegram.land_late()
    assert stage.telegram.texts(101) == [ANSWER, ANSWER]

    stage.pass_time(10)

    await stage.shows(101, ANSWER)
    assert stage.turns()[0].delivered


async def test_a_sweep_leaves_a_later_answer_with_the_same_words_alone(stage):
    await stage.start()
    stage.telegram.fail(Drop())
    for count in (1, 2):
        stage.telegram.say(101, "yes")
        await stage.delivered(count)

    stage.pass_time(1000)
    await until(lambda: not stage.sql("SELECT 1 FROM postgate.outbox"))

    assert stage.telegram.texts(101) == ["yes", "yes"]


async def test_a_message_that_a_script_sent_with_the_same_token_is_never_touched(stage):
    await stage.start()
    go_on = anyio.Event()
    stage.model.next(Wait(go_on), ANSWER)
    stage.telegram.fail(Drop())
    ask(stage, 101)
    theirs = stage.telegram.script_sends(101, "Nightly backup finished.")
    go_on.set()

    await stage.delivered()
    stage.pass_time(1000)
    await stage.shows(101, ANSWER)
    assert (theirs.deleted, len(theirs.versions)) == (False, 1)


async def test_an_edit_that_lands_after_the_final_one_is_written_over(stage):
    await stage.start()
    stage.model.next("First. " * 15, Pause(0.4), "Second. ", Pause(0.3), "Last.")
    stage.telegram.fail(Drop(write="late"), "editMessageText")
    ask(stage, 101)
    await stage.delivered()
    stage.telegram.land_late()
    assert "Last." not in stage.telegram.texts(101)[0]

    stage.pass_time(60)

    await stage.shows(101, "First. " * 15 + "Second. Last.")


async def test_without_evidence_the_second_copy_is_marked(stage):
    await stage.start()
    stage.telegram.unknown_probe_errors = True
    stage.model.next(ANSWER)
    stage.telegram.fail(Drop(write="applied"))
    ask(stage, 101)

    await stage.shows(101, ANSWER, f"(possible repeat)\n{ANSWER}")
    await stage.delivered()
    assert stage.posts()[0].possible_repeat


async def test_a_held_doubt_blocks_nothing_and_waits_for_the_operator(stage):
    await stage.start(channel={"on_unknown": "hold"})
    stage.telegram.unknown_probe_errors = True
    stage.telegram.fail(Drop())
    stage.telegram.say(101, "first")
    held = await until(lambda: next((p for p in stage.posts() if "operator" in p.reason), None))
    stage.telegram.say(101, "second")
    await stage.shows(101, "second")
    assert held.state == "in_doubt"

    stage.telegram.unknown_probe_errors = False
    await stage.operate("retry", held.id)

    await stage.shows(101, "second", "first")


async def test_doubt_outlasts_a_refusal_and_a_retry_looks_before_it_sends(stage):
    await stage.start()
    stage.telegram.unknown_probe_errors = True
    stage.telegram.fail(Drop(write="applied"))
    stage.telegram.fail(Refuse(403, "Forbidden: bot was blocked by the user"), when=is_placeholder)
    stage.telegram.say(101, "once")
    failed = await stage.in_state("failed")
    assert failed.in_doubt

    stage.telegram.unknown_probe_errors = False
    await stage.operate("retry", failed.id)

    await stage.delivered()
    await stage.shows(101, "once")
    assert stage.telegram.peak_copies(101, "once") == 1


def is_placeholder(call):
    return call.text == PLACEHOLDER.text


async def test_a_later_answer_waits_until_the_doubt_is_settled(stage):
    await stage.start(channel={"busy": "queue"})
    stage.telegram.fail(Drop())
    stage.telegram.say(101, "first")
    stage.telegram.say(101, "second")
    await stage.shows(101, "first", "second")


@pytest.mark.parametrize("write", ["applied", "lost"])
async def test_a_crash_between_the_call_and_its_record_leaves_one_copy(stage, write):
    await stage.start(lease_s=1)
    stage.telegram.fail(Hang(write=write))
    stage.telegram.say(101, "Invoice 12 is paid.")
    await until(lambda: stage.telegram.calls_to("sendMessage"))

    for _ in range(3):
        await stage.crash_at_once()
        await stage.start(lease_s=1)

    await stage.delivered()
    await stage.shows(101, "Invoice 12 is paid.")
    assert (stage.telegram.peak_copies(101, "Invoice 12 is paid."), stage.model.count) == (1, 1)
