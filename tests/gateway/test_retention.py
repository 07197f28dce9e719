"""Removing finished turns and posts once they are older than `retention_days`."""

import anyio
import pytest

from postgate.app import open_log
from postgate.domain import phrases, posting
from postgate.gateway import retention, verbs
from postgate.gateway.client import NewFile
from postgate.gateway.retention import Retention
from postgate.settings import parse_settings
from postgate.store import feed, lookups, pruning
from tests.commands import Commands
from tests.data import exchange, rebuilds_identically, remember, stored
from tests.simulators.model import Tool
from tests.simulators.telegram import BASIC_GROUP
from tests.simulators.telegram.faults import Flood
from tests.stage import until

ADA, BOB = 101, 102
DAY = 24 * 3600


async def prune(log, days=30, **by_tenant):
    return await Retention(days, by_tenant).apply(log.database)


async def test_old_turns_go_whole_and_recent_ones_stay(stage, log, monkeypatch):
    monkeypatch.setattr(pruning, "TURNS_AT_ONCE", 2)
    monkeypatch.setattr(pruning, "SPAN", 5)
    monkeypatch.setattr(retention, "CHATS_AT_ONCE", 1)
    await stage.start(channel={"groups": "all"})
    old = await exchange(stage, ADA, "ancient one", Tool("search"), "ancient answer")
    await exchange(stage, ADA, "ancient two", "ancient answer")
    await exchange(stage, BASIC_GROUP, "ancient three", "ancient answer")
    stage.telegram.send_file(ADA, "ancient.txt", "text/plain", b"ancient")
    await stage.delivered(4)
    stage.telegram.say(ADA, "/whoami ancient")
    await stage.in_state("delivered", "notice")
    stage.pass_time(31 * DAY)
    await exchange(stage, ADA, "recent", "recent answer")
    await stage.settled()

    removed = await prune(log)

    assert (removed.turns, removed.posts) == (4, 6)
    assert "ancient" not in stored(stage)
    assert not stage.sql("TABLE postgate.file_chunks")
    assert [turn.delivered for turn in stage.turns()] == [True]
    in_group = stage.sql(
        "SELECT type FROM postgate.events e JOIN postgate.chats c ON c.id = e.chat_id "
        "WHERE c.chat = %s",
        str(BASIC_GROUP),
    )
    assert in_group == [("HistoryRemoved",)]
    await rebuilds_identically(stage, log)
    assert (await prune(log)).events <= 4  # at most the copies of the head that are out of date
    assert await lookups.has_used_tools(log.database, "main")

    stage.telegram.redeliver(old)
    await exchange(stage, ADA, "next", "Yes")
    assert stage.model.count == 6
    asked = [message["content"] for message in stage.model.calls[-1].body["messages"]]
    assert asked == ["recent", "recent answer", "next"]
    await rebuilds_identically(stage, log)


async def test_unfinished_work_stays_however_old(stage, log):
    await stage.start()
    stage.telegram.fail(Flood(40 * DAY), chat=ADA)
    stage.model.next("Late.")
    stage.telegram.say(ADA, "Hello")
    await stage.in_state("waiting")
    await stage.model.stop()
    stage.telegram.say(BOB, "Anyone?")
    await until(lambda: len(stage.turns()) == 2)
    stage.telegram.say(BOB, "Waiting behind it")
    await until(lambda: "behind it" in stored(stage))
    await stage.stop()
    stage.pass_time(31 * DAY)

    assert (await prune(log)).turns == 0

    assert all(words in stored(stage) for words in ("Hello", "Late.", "Anyone?", "behind it"))
    await rebuilds_identically(stage, log)
    stage.telegram.flood(ADA, 0)
    stage.pass_time(9 * DAY)
    await stage.start(intake=False)
    await stage.shows(ADA, "Late.")


async def test_a_question_stays_as_long_as_its_retry(stage, log):
    await stage.start()
    await exchange(stage, ADA, "the question", "first answer")
    stage.pass_time(31 * DAY)
    await exchange(stage, ADA, "/retry", "second answer")

    assert (await prune(log)).turns == 1

    assert "first answer" not in stored(stage)
    await rebuilds_identically(stage, log)
    await exchange(stage, ADA, "/retry", "third answer")
    assert stage.model.calls[-1].text == "the question"


@pytest.mark.parametrize(
    ("command", "reply"), [("/retry", phrases.NOTHING_TO_RETRY), ("/status", "Idle")]
)
async def test_a_command_whose_turn_has_just_gone_is_answered(
    stage, log, monkeypatch, command, reply
):
    await stage.start()
    await exchange(stage, ADA, "the question", "the answer")
    stage.pass_time(31 * DAY)
    last_turn = lookups.last_turn

    async def then_pruned(*arguments):
        found = await last_turn(*arguments)
        assert (await prune(log)).turns == 1
        return found

    monkeypatch.setattr(lookups, "last_turn", then_pruned)
    stage.telegram.say(ADA, command)

    await stage.sees(ADA, reply)


async def test_an_agents_session_lasts_as_long_as_a_turn_of_its_conversation(stage, log):
    await stage.start()
    for chat in (ADA, BOB):
        await exchange(stage, chat, "Hello", "Hi")
        for said in ("first", "last"):
            await remember(stage, chat, {"chat": chat, "said": said})
    stage.pass_time(31 * DAY)
    await exchange(stage, BOB, "recent", "Hi")

    await prune(log)

    sessions = stage.sql("SELECT body -> 'data' FROM postgate.contents WHERE body ? 'data'")
    assert sessions == [({"chat": BOB, "said": "last"},)]


@pytest.mark.parametrize("state", ["delivered", "failed"])
async def test_a_key_still_stands_for_its_post_and_says_how_that_ended(stage, log, state):
    client = (await stage.start()).client
    stage.telegram.chat(ADA)
    if state == "failed":
        stage.telegram.block(ADA)
    asked = {"key": "build 7", "files": [NewFile("log.txt", b"ancient")]}
    id = await client.send(f"tg:{ADA}", "ancient", **asked)
    await until(lambda: [post.state for post in stage.posts("message")] == [state] * 2)
    await until(lambda: not stage.sql("TABLE postgate.requests"))
    stage.pass_time(31 * DAY)

    assert (await prune(log)).posts == 2

    assert await client.send(f"tg:{ADA}", "ancient", **asked) == id
    assert (await client.verdict(id)).state == state
    assert "ancient" not in stored(stage)
    assert not stage.posts("message") + stage.sql("TABLE postgate.files")


async def test_a_process_that_last_saw_a_post_unsent_does_not_revive_it(stage, log):
    ref = (await stage.start(worker=False)).channels["tg"].ref(str(ADA))
    async with open_log(parse_settings({"database_url": stage.database_url})) as idle:
        id = await idle.change(ref, lambda chat: posting.tell(chat, "", "Once"))
        await verbs.operate(log, None, "cancel", [id], "ada")
        stage.pass_time(31 * DAY)
        assert (await prune(log)).posts == 1
        assert await idle.change(ref, lambda chat: chat.outbox()) == []


async def test_a_reader_crosses_the_gap(stage, log, monkeypatch):
    monkeypatch.setattr(feed, "PAGE", 3)
    gateway = await stage.start()
    await exchange(stage, ADA, "ancient", "Hi")
    stage.pass_time(31 * DAY)
    await exchange(stage, ADA, "recent", "Hi")
    await prune(log)
    with anyio.fail_after(20):
        async for records in feed.follow(log, gateway.channels["tg"].ref(str(ADA))):
            if records:
                assert records[0].body.text == "recent"
                break


async def test_a_tenants_own_setting_wins(stage, log):
    await stage.start()
    await exchange(stage, ADA, "Hello", "Hi")
    stage.pass_time(31 * DAY)
    assert (await prune(log, 30, default=60)).turns == 0
    assert (await prune(log, None, other=1)).turns == 0
    assert (await prune(log, None, default=30)).turns == 1


async def test_one_of_the_gateways_does_it_unasked_and_none_by_default(stage, monkeypatch):
    monkeypatch.setattr(retention, "EVERY_S", 0.05)
    passes, apply = [], Retention.apply

    async def counted(self, *arguments, **options):
        passes.append(id(self))
        return await apply(self, *arguments, **options)

    monkeypatch.setattr(Retention, "apply", counted)
    await stage.start()
    await exchange(stage, ADA, "Hello", "Hi")
    stage.pass_time(3650 * DAY)
    await exchange(stage, BOB, "Hello", "Hi")
    assert (len(stage.turns()), passes) == (2, [])

    for _ in range(2):
        await stage.start(retention_days=30)
    await until(lambda: len(stage.turns()) == 1 and len(passes) > 20)
    assert len(set(passes)) == 1


async def test_the_command_needs_a_setting(stage, tmp_path):
    await stage.start()
    await exchange(stage, ADA, "Hello", "Hi")
    stage.pass_time(31 * DAY)
    postgate = Commands(tmp_path)
    postgate.configure(stage.settings())
    assert (await postgate("prune")).code == 2
    postgate.configure(stage.settings(retention_days=30))
    assert (await postgate("prune")).out == "Removed 1 turn and 1 post.\n"
