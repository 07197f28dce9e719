"""The gateway, when its database misbehaves."""

import time
from contextlib import contextmanager

import anyio
import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict

from postgate.domain import posting
from postgate.domain.inbound import Message, Sender
from postgate.store import database, wakeups
from tests.postgres import query
from tests.simulators.database_link import Link, pooler
from tests.simulators.model import Pause, Wait
from tests.simulators.telegram import Flood
from tests.stage import PATIENCE_S, until


@contextmanager
def outage(stage, postgres):
    name = conninfo_to_dict(stage.database_url)["dbname"]
    query(postgres, f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
    query(
        postgres, f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '{name}'"
    )
    yield
    query(postgres, f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")


async def test_a_commit_that_is_held_up_delays_no_other_chat(stage):
    await stage.start()
    stage.sql(
        "CREATE FUNCTION hold() RETURNS trigger LANGUAGE plpgsql AS "
        "$$ BEGIN PERFORM pg_advisory_xact_lock(1); RETURN NEW; END $$; "
        "CREATE CONSTRAINT TRIGGER hold AFTER INSERT ON postgate.chats INITIALLY DEFERRED "
        "FOR EACH ROW WHEN (NEW.chat = '101') EXECUTE FUNCTION hold()"
    )
    with psycopg.connect(stage.database_url) as holder:
        holder.execute("SELECT pg_advisory_xact_lock(1)")
        gateway = stage.gateways[0]
        ada, bo = (gateway.channels["tg"].ref(str(stage.telegram.chat(n).id)) for n in (101, 102))
        gateway.log.submit(ada, lambda chat: posting.tell(chat, "", "for Ada"))
        await until(lambda: stage.sql("SELECT 1 FROM pg_locks WHERE NOT granted"))
        gateway.log.submit(bo, lambda chat: posting.tell(chat, "", "for Bo"))
        await stage.shows(102, "for Bo")
        assert stage.telegram.texts(101) == []
    await stage.shows(101, "for Ada")


async def test_a_locked_chat_delays_no_other_in_its_batch(stage):
    await stage.start()
    stage.telegram.say(101, "first")
    await stage.delivered()
    with psycopg.connect(stage.database_url) as holder:
        holder.execute("SELECT FROM postgate.chats WHERE chat = '101' FOR UPDATE")
        stage.telegram.say(101, "from Ada")
        stage.telegram.say(102, "from Bo")
        await stage.shows(102, "from Bo")
    await stage.shows(101, "first", "from Ada")


async def test_a_rolled_back_event_and_an_idle_transaction_stall_nothing(stage):
    await stage.start()
    stage.telegram.say(101, "first")
    await stage.delivered()
    await stage.stop()
    with psycopg.connect(stage.database_url) as bystander:
        bystander.execute(
            "INSERT INTO postgate.events SELECT chat_id, seq + 100, at, type, format, subject, "
            "commit_id, data FROM postgate.events"
        )
        bystander.rollback()
        bystander.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT txid_current()")
        await stage.start()
        stage.telegram.say(101, "second")
        await stage.shows(101, "first", "second")


async def test_an_item_that_the_database_refuses_fails_alone(stage):
    await stage.start()
    stage.sql("ALTER TABLE postgate.contents ADD CHECK (body ->> 'text' <> 'poison')")
    stage.telegram.say(101, "poison")
    stage.telegram.say(101, "same chat")
    for chat in range(200, 210):
        stage.telegram.say(chat, "fine")
    await stage.delivered(11)
    assert stage.telegram.texts(101) == ["same chat"]


@pytest.mark.parametrize(
    ("damage", "repair"),
    [
        ("ALTER TABLE postgate.keys RENAME TO lost", "ALTER TABLE postgate.lost RENAME TO keys"),
        *(
            (
                f"ALTER FUNCTION postgate.{name} RENAME TO lost",
                f"ALTER FUNCTION postgate.lost RENAME TO {name}",
            )
            for name in ("commit_chats", "load_chats")
        ),
        (
            "CREATE FUNCTION deny() RETURNS trigger LANGUAGE plpgsql AS "
            "$$ BEGIN RAISE insufficient_privilege; END $$; "
            "CREATE TRIGGER deny BEFORE INSERT ON postgate.events EXECUTE FUNCTION deny()",
            "DROP FUNCTION deny CASCADE",
        ),
    ],
    ids=["table", "commit", "load", "privilege"],
)
async def test_a_damaged_schema_loses_neither_messages_nor_answers(stage, caplog, damage, repair):
    await stage.start(channel={"busy": "queue"})
    go_on = anyio.Event()
    stage.model.next(Wait(go_on), "Worth the wait.")
    stage.telegram.say(101, "first")
    await until(lambda: stage.model.count and not stage.telegram.updates)

    stage.sql(damage)
    go_on.set()
    stage.telegram.say(102, "one")
    stage.telegram.say(102, "two")
    await until(lambda: "Cannot write to chat 102" in caplog.text)
    await anyio.sleep(1.2)
    assert len(stage.telegram.updates) == 2
    assert caplog.text.count("Cannot write to chat 102") == 1
    stage.sql(repair)

    await stage.shows(101, "Worth the wait.")
    await stage.shows(102, "one", "two")


@pytest.mark.parametrize("applied", [True, False])
@pytest.mark.parametrize("event", ["MessageReceived", "TurnEnded", "AttemptEnded"])
async def test_a_commit_whose_reply_is_lost_takes_effect_once(stage, event, applied):
    async with Link(stage.database_url) as link:
        await stage.start(database_url=link.url)
        link.lose_reply_to(event.encode(), applied=applied)
        stage.telegram.say(101, "once")
        await stage.delivered()
        assert link.lost_replies == 1
        assert (stage.telegram.texts(101), stage.model.count) == (["once"], 1)
        assert stage.attempts() == [("create", "accepted")]


async def test_an_outage_longer_than_a_lease_interrupts_no_turn(stage, postgres):
    gateways = [await stage.start(lease_s=2, agent={"rerun": False}) for _ in range(2)]
    go_on = anyio.Event()
    stage.model.next(Wait(go_on), "Worth the wait.")
    stage.telegram.say(101, "first")
    await until(lambda: stage.model.count)

    with outage(stage, postgres):
        go_on.set()
        stage.telegram.say(102, "during the outage")
        await anyio.sleep(3)
        assert all("database" in str(gateway.problems()) for gateway in gateways)

    await stage.shows(101, "Worth the wait.")
    await stage.shows(102, "during the outage")


async def test_messages_that_were_given_up_in_an_outage_keep_their_order(stage, postgres):
    gateway = await stage.start(channel={"busy": "queue"})
    chat = str(stage.telegram.chat(101).id)
    messages = [
        Message(id=text, chat=chat, sender=Sender(id="101", name="Ada"), text=text, direct=True)
        for text in ("one", "two", "three")
    ]

    with outage(stage, postgres):
        with anyio.move_on_after(0.5):  # as when the listener's lease runs out
            await gateway.inboxes["tg"].store(messages)
        await anyio.sleep(1)

    await gateway.inboxes["tg"].store(messages)
    await stage.shows(101, "one", "two", "three")


async def test_silent_connections_and_a_read_only_replacement_are_outlasted(
    stage, postgres, monkeypatch
):
    monkeypatch.setattr(database, "TIMEOUT_S", 2.0)
    alter = f"ALTER DATABASE {conninfo_to_dict(stage.database_url)['dbname']}"
    async with Link(stage.database_url) as link:
        gateway = await stage.start(database_url=link.url, lease_s=2)
        query(postgres, f"{alter} SET default_transaction_read_only = on")
        link.go_silent()
        stage.telegram.say(101, "anyone?")
        await until(gateway.problems)
        await anyio.sleep(3)
        assert gateway.problems()

        query(postgres, f"{alter} RESET default_transaction_read_only")

        await stage.shows(101, "anyone?")
        await until(lambda: not gateway.problems())
        assert stage.model.count == 1


async def test_a_process_that_was_taken_for_dead_commits_nothing_under_its_old_epoch(stage):
    gateway = await stage.start(lease_s=60)
    epoch = gateway.log.epoch
    stage.sql("DELETE FROM postgate.processes")
    stage.telegram.say(101, "hello")
    await stage.shows(101, "hello")
    owners = stage.sql("SELECT (data -> 'owner')::int FROM postgate.events WHERE data ? 'owner'")
    assert {row[0] for row in owners} == {gateway.log.epoch} != {epoch}


async def stream_across_replicas(stage):
    first = await stage.start(worker=False)
    await stage.start(intake=False)
    await until(lambda: first.membership.peers)
    stage.model.script = ["word " * 30, Pause(0.3), "end"]
    for chat in range(1000, 1200):
        stage.telegram.say(chat, "go")
    await stage.delivered(200)


async def test_without_notifications_everything_still_arrives(stage, monkeypatch):
    monkeypatch.setattr(wakeups, "hint", lambda database: anyio.lowlevel.checkpoint())
    await stream_across_replicas(stage)


async def test_two_hundred_streams_share_a_few_notifications(stage, monkeypatch):
    monkeypatch.setattr(wakeups, "HINT_SPACING_S", PATIENCE_S / 3)
    with psycopg.connect(stage.database_url, autocommit=True) as listening:
        listening.execute("LISTEN postgate")
        await stream_across_replicas(stage)
        hints = len(list(listening.notifies(timeout=0.1)))
    assert 0 < hints < 10


async def test_no_commit_takes_the_notification_lock(stage):
    notifying = (
        "SELECT proname FROM pg_proc "
        "WHERE pronamespace = 'postgate'::regnamespace AND prosrc ILIKE '%notify%'"
    )
    assert stage.sql(notifying) == []


async def test_a_wait_is_kept_by_the_databases_clock(stage, monkeypatch):
    real = time.time
    await stage.start()
    monkeypatch.setattr(time, "time", lambda: real() - 600)
    stage.telegram.fail(Flood(30))
    stage.telegram.say(101, "later")
    await stage.in_state("waiting")
    [(left_s,)] = stage.sql("SELECT extract(epoch FROM not_before - now()) FROM postgate.posts")
    assert 20 < left_s <= 30

    monkeypatch.setattr(time, "time", lambda: real() + 600)
    await stage.start()
    await anyio.sleep(0.5)
    assert stage.telegram.calls_in_flood == []
    assert len(stage.sql("TABLE postgate.processes")) == 2
    stage.telegram.flood(101, 0)
    stage.pass_time(30)
    await stage.shows(101, "later")


async def test_chatting_and_stopping_work_behind_a_transaction_pooler(
    stage, reachable_tmp, empty_database_url
):
    async with pooler(empty_database_url, reachable_tmp) as url:
        stage.database_url = empty_database_url
        first = await stage.start(database_url=url)
        await stage.start(database_url=url)
        for chat in range(200, 230):
            stage.telegram.say(chat, "hello")
        await stage.delivered(30)
        stage.model.next(Wait(anyio.Event()))
        stage.telegram.say(101, "slow")
        await until(lambda: stage.model.count == 31)

        async with anyio.create_task_group() as tasks:
            tasks.start_soon(first.shut_down, 60)
            await until(lambda: stage.gateways[1].inboxes["tg"].hearing)
            stage.telegram.say(101, "/stop")
            await until(lambda: stage.model.calls[-1].disconnected)

        await stage.shows(101, "Stopped.")
        assert all(stage.telegram.texts(chat) == ["hello"] for chat in range(200, 230))
        while stage.gateways:
            await stage.crash()


async def test_a_listener_that_raises_holds_up_nothing(stage):
    gateway = await stage.start()
    gateway.log.on_commit.insert(0, lambda decided: 1 / 0)
    stage.model.next("Booked.")
    stage.telegram.say(101, "book")
    await stage.delivered()
    await stage.shows(101, "Booked.")
