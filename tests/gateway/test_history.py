"""What an agent is told of the conversation is the same from memory as from the database."""

import gc
import random
from itertools import count

import anyio
import pytest

from postgate.domain.agent import Said
from postgate.domain.inbound import Message, Quote, Sender
from postgate.gateway import erasure
from postgate.store import recent
from tests.data import exchange
from tests.simulators.model import Http, Wait, error_body
from tests.stage import until

ADA = 101
ids = count(1)


@pytest.fixture(autouse=True)
async def _chats_that_the_bot_may_write_to(stage):
    for chat in (101, 102, 103):
        stage.telegram.chat(chat)


def told(stage):
    return [message["content"] for message in stage.model.calls[-1].body["messages"]]


async def say_to(gateway, text, chat=ADA, **details):
    message = Message(chat=str(chat), id=str(next(ids)), sender=Sender("7"), text=text, **details)
    await gateway.inboxes["tg"].store([message])


async def ask(stage, gateway, text, *script, **details):
    stage.model.next(*script)
    await say_to(gateway, text, **details)
    await stage.settled()
    return told(stage)


def count_reads(gateway, monkeypatch):
    reads, call = [], gateway.log.database.call

    def counting(function, *arguments):
        reads.extend([function] * (function == "read_history"))
        return call(function, *arguments)

    monkeypatch.setattr(gateway.log.database, "call", counting)
    return reads


async def test_a_conversation_on_one_gateway_is_read_once(stage, monkeypatch):
    reads = count_reads(await stage.start(), monkeypatch)
    for number in "123":
        await exchange(stage, ADA, f"q{number}", f"a{number}")
    assert told(stage) == ["q1", "a1", "q2", "a2", "q3"]
    assert len(reads) == 1


async def test_turns_that_another_replica_ran_are_not_missed(stage):
    one, two = await stage.start(), await stage.start()
    for number, gateway in enumerate((one, one, two, one)):
        await ask(stage, gateway, f"q{number}", f"a{number}")
    assert told(stage) == ["q0", "a0", "q1", "a1", "q2", "a2", "q3"]


async def test_a_quote_that_cannot_be_stored_as_it_is_reads_as_it_was_stored(stage):
    gateway = await stage.start()
    await ask(stage, gateway, "first", "one")
    *_, asked = await ask(stage, gateway, "second", "two", quote=Quote("a\x00b\ud83d"))
    assert "> a\ufffdb\ufffd" in asked


def remembered(text):
    gc.collect()
    return any(isinstance(each, Said) and each.text == text for each in gc.get_objects())


async def test_no_gateway_remembers_an_erased_exchange(stage, log):
    await stage.start()
    await exchange(stage, ADA, "unrepeatable", "noted")
    assert remembered("unrepeatable")
    await erasure.erase(log, None, erasure.Conversation("tg", str(ADA)), "dpo")
    await until(lambda: not remembered("unrepeatable"))


async def test_an_idle_conversation_leaves_the_memory(stage, monkeypatch):
    monkeypatch.setattr(recent, "KEPT_S", 0.5)
    await stage.start()
    await exchange(stage, ADA, "in passing", "noted")
    await until(lambda: not remembered("in passing"))
    await exchange(stage, ADA, "again", "noted")
    assert told(stage) == ["in passing", "noted", "again"]


async def test_quotes_count_towards_the_size_of_the_memory(stage, monkeypatch):
    monkeypatch.setattr(recent, "MAX_SIZE", 25_000)
    gateway = await stage.start()
    await ask(stage, gateway, "look at this", "seen", quote=Quote("q" * 30_000))
    await until(lambda: not remembered("look at this"))


async def test_the_least_recent_conversation_makes_room(stage, monkeypatch):
    monkeypatch.setattr(recent, "MAX_SIZE", 25_000)
    gateway = await stage.start()
    reads = count_reads(gateway, monkeypatch)
    for chat in (101, 102, 103, 103):
        await ask(stage, gateway, "q" * 10_000 if len(reads) < 3 else "again", "a", chat=chat)
    assert len(reads) == 3
    assert await ask(stage, gateway, "again", "a", chat=101) == ["q" * 10_000, "a", "again"]
    assert len(reads) == 4


@pytest.mark.parametrize("seed", range(3))
async def test_memory_agrees_with_the_database(stage, monkeypatch, seed):
    async def converse(chat):
        dice, heard = random.Random(seed), []
        for number in range(24):
            question, answer = f"q{number}" + "?" * dice.randrange(30), f"a{number}"
            step = dice.choice(["ask"] * 6 + ["fail", "stop", "/retry", "/new"])
            if step == "stop":
                calls = stage.model.count
                stage.model.next(Wait(anyio.Event()))
                await say_to(gateway, question, chat)
                await until(lambda: stage.model.count > calls)  # noqa: B023
            if step in ("stop", "/retry", "/new"):
                await say_to(gateway, "/stop" if step == "stop" else step, chat)
                await stage.settled()
            else:
                script = Http(400, error_body("no")) if step == "fail" else answer
                heard.append(await ask(stage, gateway, question, script, chat=chat))
        return heard

    gateway = await stage.start(agent={"history_chars": 90})
    reads = count_reads(gateway, monkeypatch)
    remembering, few = await converse(101), len(reads)
    monkeypatch.setattr(recent, "MAX_SIZE", 0)
    assert await converse(102) == remembering
    assert len(reads) - few > few
