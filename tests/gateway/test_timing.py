"""Messages and failures that come at the worst moment."""

import anyio
import psycopg

from postgate.domain import phrases
from tests.simulators.model import Http, Pause, Wait, error_body
from tests.stage import until


async def test_a_message_that_arrives_while_a_turns_end_is_being_committed_is_answered(stage):
    await stage.start()
    stage.sql(
        "CREATE FUNCTION hold() RETURNS trigger LANGUAGE plpgsql AS "
        "$$ BEGIN PERFORM pg_advisory_xact_lock(1); RETURN NEW; END $$; "
        "CREATE CONSTRAINT TRIGGER hold AFTER INSERT ON postgate.events INITIALLY DEFERRED "
        "FOR EACH ROW WHEN (NEW.type = 'TurnEnded') EXECUTE FUNCTION hold()"
    )
    log = stage.gateways[0].log
    with psycopg.connect(stage.database_url) as holder:
        holder.execute("SELECT pg_advisory_xact_lock(1)")
        stage.telegram.say(101, "first")
        await until(lambda: stage.sql("SELECT 1 FROM pg_locks WHERE NOT granted"))
        [chat] = (slot for slot in log.watched() if slot.ref.chat == "101")
        queued = len(chat.changes)
        stage.telegram.say(101, "one more thing")
        await until(lambda: len(chat.changes) > queued)
    await stage.shows(101, "first", "one more thing")


async def test_messages_sent_while_the_platform_was_out_of_reach_are_answered_in_order(stage):
    gateway = await stage.start()
    await stage.telegram.go_down()
    await until(gateway.problems)
    for text in ("one", "two", "three"):
        stage.telegram.say(101, text)
    stage.pass_time(300)
    await stage.telegram.come_back()

    await stage.sees(101, "three")
    assert " ".join(stage.telegram.texts(101)).split() == ["one", "two", "three"]


async def test_a_model_that_stalls_is_asked_again_into_the_same_message(stage):
    await stage.start(agent={"silence_s": 3})
    stage.model.next("Pack a hat", Wait(anyio.Event()))
    stage.model.next("Pack a coat", Pause(0.2), " and boots.")
    stage.telegram.say(101, "what to wear?")
    preview = await stage.sees(101, "Pack a hat")

    await stage.shows(101, "Pack a coat and boots.")
    assert stage.telegram.ever_shown(101) == [preview]


async def test_an_echo_of_the_bots_answer_is_not_answered_even_where_bots_are_allowed(stage):
    await stage.start(channel={"allow_bots": True})
    stage.model.next("**Done**")
    stage.telegram.say(101, "do it")
    answer = await stage.sees(101, "Done")
    stage.telegram.updates.push(101, {"message": answer.json()})
    stage.telegram.say(101, "thanks")

    await stage.shows(101, "Done", "thanks")
    assert [call.text for call in stage.model.calls] == ["do it", "thanks"]


async def test_nul_in_an_error_still_ends_its_turn_with_an_apology(stage):
    await stage.start()
    stage.model.next(Http(400, error_body("bad\x00request")))
    stage.telegram.say(101, "hello")
    await stage.sees(101, "Sorry")

    [turn] = stage.turns()
    assert stage.telegram.texts(101) == [phrases.FAILED.format(reference=turn.id)]
    assert "request" in turn.cause
