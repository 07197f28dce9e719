import logging

import anyio
import pytest

from postgate.domain import phrases
from tests.simulators.model import Http, Pause, Tool, Wait, error_body
from tests.simulators.telegram import ADA, BASIC_GROUP, BO, SUPERGROUP, Hang
from tests.stage import until


def said_to_model(call):
    return "\n".join(message["content"] for message in call.body["messages"])


async def test_a_redelivered_message_starts_no_second_turn_even_after_a_restart(stage):
    await stage.start()
    message = stage.telegram.say(101, "add milk")
    await stage.delivered()
    stage.telegram.redeliver(message)
    await stage.settled()
    await stage.stop()
    await stage.start()
    stage.telegram.redeliver(message)
    stage.telegram.say(101, "next")

    await stage.shows(101, "add milk", "next")
    assert stage.model.count == 2


async def test_a_message_whose_first_delivery_was_lost_is_answered_once(stage):
    stage.telegram.fail(Hang(write="applied"), "getUpdates", nth=2)
    await stage.start(channel={"poll_timeout_s": 1})
    stage.telegram.say(101, "status?")
    await stage.shows(101, "status?")
    assert stage.model.count == 1


@pytest.mark.parametrize("stored", [False, True])
async def test_a_crash_between_fetching_and_running_loses_nothing(stage, monkeypatch, stored):
    gateway = await stage.start()
    inbox, fetched = gateway.inboxes["tg"], anyio.Event()
    store = inbox.store

    async def dying(items, cursor=None):
        if stored or not items:
            await store(items, None if items else cursor)
        if items:
            fetched.set()
            await anyio.sleep_forever()

    monkeypatch.setattr(inbox, "store", dying)
    monkeypatch.setattr(gateway.runner, "_serves", lambda channel: False)
    stage.telegram.say(101, "add milk")
    await until(fetched.is_set)
    await stage.crash_long_ago()
    assert stage.turns() == []

    await stage.start()

    await stage.settled()
    assert (stage.telegram.texts(101), stage.model.count) == (["add milk"], 1)


async def test_messages_sent_while_the_gateway_was_down_are_answered_in_order(stage):
    for text in ("one", "two", "three"):
        stage.telegram.say(101, text)
    await stage.start()
    await stage.sees(101, "three")
    assert " ".join(stage.telegram.texts(101)).split() == ["one", "two", "three"]


async def test_messages_for_a_busy_conversation_make_the_next_turn(stage):
    await stage.start()
    go_on = anyio.Event()
    stage.model.next(Wait(go_on), "first")
    stage.telegram.say(101, "start")
    await until(lambda: stage.model.count)
    for text in ("red", "red", "blue"):
        stage.telegram.say(101, text)
    await until(lambda: not stage.telegram.updates)
    go_on.set()
    await stage.shows(101, "first", "red\n\nred\n\nblue")


async def test_no_message_falls_between_two_turns(stage):
    await stage.start()
    for n in range(60):
        stage.telegram.say(101, f"m{n}")
        await anyio.sleep(n % 7 / 1000)
    await stage.sees(101, "m59")
    assert " ".join(stage.telegram.texts(101)).split() == [f"m{n}" for n in range(60)]


async def test_two_chats_may_use_the_same_message_id(stage):
    await stage.start()
    first = stage.telegram.say(SUPERGROUP, f"@{stage.telegram.username} here")
    second = stage.telegram.say(SUPERGROUP - 1, f"@{stage.telegram.username} there")
    assert first.id == second.id
    await stage.shows(SUPERGROUP, "Ada: here")
    await stage.shows(SUPERGROUP - 1, "Ada: there")


async def test_each_answer_goes_to_whoever_asked(stage):
    await stage.start()
    go_on = anyio.Event()
    stage.model.next(Wait(go_on), "for Ada")
    stage.telegram.say(101, "slow")
    await until(lambda: stage.model.count)
    stage.telegram.say(102, "for Bo")
    await stage.shows(102, "for Bo")
    go_on.set()
    await stage.shows(101, "for Ada")


async def test_topics_run_side_by_side_with_histories_of_their_own(stage):
    await stage.start()
    one, two = (stage.telegram.create_topic(SUPERGROUP) for _ in range(2))
    stage.model.next(Wait(anyio.Event()))
    stage.telegram.say(SUPERGROUP, f"@{stage.telegram.username} stuck", thread=one)
    await until(lambda: stage.model.count)
    stage.telegram.say(SUPERGROUP, f"@{stage.telegram.username} quick", thread=two)
    await stage.shows(SUPERGROUP, "Ada: quick", thread=two)
    assert "stuck" not in said_to_model(stage.model.calls[-1])


async def test_history_stays_in_its_conversation(stage):
    await stage.start()
    stage.telegram.say(101, "my locker word is heron")
    await stage.delivered()
    stage.telegram.say(102, "what was said?")
    stage.telegram.say(BASIC_GROUP, f"@{stage.telegram.username} what was said?", sender=ADA)
    await stage.delivered(3)
    stage.telegram.say(101, "what was said?")
    await stage.delivered(4)
    assert ["heron" in said_to_model(call) for call in stage.model.calls] == [
        True,
        False,
        False,
        True,
    ]


async def test_history_keeps_the_latest_whole_turns_within_its_budget(stage):
    await stage.start(agent={"history_chars": 25, "instructions": "Be brief."})
    for count, text in enumerate(("first", "second", "third", "fourth"), 1):
        stage.telegram.say(101, text)
        await stage.delivered(count)
    sent = said_to_model(stage.model.calls[-1]).splitlines()
    assert sent == ["Be brief.", "second", "second", "third", "third", "fourth"]


async def test_a_quote_reaches_the_agent_when_the_conversation_is_busy(stage):
    await stage.start()
    stage.telegram.say(101, "draft A")
    draft = await stage.sees(101, "draft A")
    go_on = anyio.Event()
    stage.model.next(Wait(go_on), "draft B")
    stage.telegram.say(101, "another")
    await until(lambda: stage.model.count == 2)
    stage.telegram.say(101, "send this one", reply_to=draft)
    await until(lambda: not stage.telegram.updates)
    go_on.set()
    await stage.delivered(3)
    assert stage.model.calls[-1].text == "[Replying to your message]\n> draft A\n\nsend this one"


async def test_in_a_group_the_bot_answers_mentions_and_replies_to_itself(stage):
    await stage.start()
    stage.model.next("Hello.")
    stage.model.next("Again.")
    stage.telegram.say(BASIC_GROUP, "just chatting")
    question = stage.telegram.say(BASIC_GROUP, f"@{stage.telegram.username} hi")
    answer = await stage.sees(BASIC_GROUP, "Hello.")
    stage.telegram.say(BASIC_GROUP, "me too", sender=BO, reply_to=answer)

    await stage.shows(BASIC_GROUP, "Hello.", "Again.")
    assert answer.reply_to is question
    assert not stage.sql("SELECT 1 FROM postgate.contents WHERE body::text ~ 'chatting'")


async def test_a_split_paste_is_one_turn_even_if_it_starts_with_a_command(stage):
    await stage.start()
    stage.model.next("Read it all.")
    pieces = ["/new " + "a" * 4085, "b" * 4090, "/stop c"]
    for piece in pieces:
        stage.telegram.say(101, piece)
        await anyio.sleep(0.06)
    await stage.shows(101, "Read it all.")
    assert [call.text for call in stage.model.calls] == ["\n\n".join(pieces)]


async def test_an_empty_answer_is_said_to_be_empty(stage):
    await stage.start()
    stage.model.next(Tool("save_note"), " \n ")
    stage.telegram.say(101, "save it")
    await stage.sees(101, phrases.EMPTY)
    await stage.settled()
    assert [text for text in stage.telegram.texts(101) if "⚙" not in text] == [phrases.EMPTY]
    assert not stage.turns()[0].delivered


async def test_a_provider_error_becomes_one_apology_with_a_reference(stage):
    await stage.start(agent={"api_key": "demo-key-77"})
    stage.model.next(Http(401, error_body("key demo-key-77 refused by llm.internal.test")))
    stage.telegram.say(BASIC_GROUP, f"@{stage.telegram.username} hi")
    await stage.sees(BASIC_GROUP, "Sorry")

    [turn] = stage.turns()
    assert stage.telegram.texts(BASIC_GROUP) == [phrases.FAILED.format(reference=turn.id)]
    assert (turn.outcome, turn.delivered, stage.model.count) == ("failed", False, 1)
    assert "401" in turn.cause
    assert "demo-key-77" not in turn.cause


async def test_the_bot_token_reaches_no_log_and_no_table(stage, caplog):
    caplog.set_level(logging.DEBUG, "postgate")
    gateway = await stage.start(channel={"send_timeout_s": 1})
    stage.telegram.fail(Hang())
    stage.telegram.say(101, "hello")
    await stage.delivered()
    await stage.telegram.go_down()
    await until(gateway.problems)

    secret = stage.telegram.token.partition(":")[2]
    stored = [stage.sql(f"TABLE postgate.{table}") for table in ("events", "chats", "processes")]
    assert caplog.text
    assert secret not in caplog.text + str(stored) + str(gateway.problems())


async def test_nul_is_replaced_and_its_escape_is_kept_as_typed(stage):
    await stage.start()
    stage.model.script = answer_with_nul
    stage.telegram.say(101, "a\x00b and \\u0000")
    stage.telegram.say(102, "fine")
    await stage.delivered(2)
    assert stage.telegram.texts(101)[-1] == "a\ufffdb and \\u0000!\ufffd"


async def answer_with_nul(call):
    return [Tool("to\x00ol"), Pause(0.01), call.text + "!\x00"]
