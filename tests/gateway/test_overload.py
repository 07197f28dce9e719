"""More work than the gateway can do: intake slows down, and nothing is lost."""

from contextlib import contextmanager

import anyio
import psycopg

from postgate import Client
from postgate.gateway import mover
from tests.simulators.model import Wait
from tests.stage import until

CHATS = range(1000, 1030)
TEXTS = [f"number {number}" for number in range(10)]
WAITING_FOR_A_LOCK = """
    SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'
"""


@contextmanager
def stalled_log(stage):
    with psycopg.connect(stage.database_url) as connection:
        connection.execute("LOCK postgate.events IN SHARE MODE")
        yield


def flood(stage):
    for text in TEXTS:
        for chat in CHATS:
            stage.telegram.say(chat, text)


async def all_are_shown(stage):
    for chat in CHATS:
        await stage.shows(chat, *TEXTS)
    await stage.settled()
    assert sum(len(stage.telegram.ever_shown(chat)) for chat in CHATS) == len(CHATS) * len(TEXTS)


async def test_messages_stay_with_the_platform_while_the_log_is_behind(stage):
    await stage.start(channel={"busy": "queue"})
    with stalled_log(stage):
        flood(stage)
        await until(lambda: stage.sql(WAITING_FOR_A_LOCK))
        polls = len(stage.telegram.calls_to("getUpdates"))
        await anyio.sleep(0.5)
        assert len(stage.telegram.calls_to("getUpdates")) == polls
        assert len(stage.telegram.updates) == len(CHATS) * len(TEXTS)
    await all_are_shown(stage)


async def test_messages_wait_in_the_database_while_the_agent_is_behind(stage):
    await stage.start(channel={"busy": "queue"}, agent={"concurrency": 5})
    caught_up = anyio.Event()
    for _ in range(5):
        stage.model.next(Wait(caught_up), TEXTS[0])
    flood(stage)
    await until(lambda: not stage.telegram.updates and stage.model.count >= 5)
    assert len(stage.turns()) == stage.model.count == 5

    caught_up.set()

    await all_are_shown(stage)


async def test_posts_stay_requests_while_the_log_is_behind(stage, monkeypatch):
    monkeypatch.setattr(mover, "ROOM", 20)
    taken, move = [], mover.Mover._move

    async def counted(self, tenant, batch):
        taken.extend(batch)
        await move(self, tenant, batch)

    monkeypatch.setattr(mover.Mover, "_move", counted)
    await stage.start()
    async with Client.connect(stage.database_url) as client:
        with stalled_log(stage):
            for chat in CHATS:
                stage.telegram.chat(chat)
                for text in TEXTS:
                    await client.send(f"tg:{chat}", text)
            await until(lambda: stage.sql(WAITING_FOR_A_LOCK))
            assert 0 < len(taken) <= mover.ROOM
    await all_are_shown(stage)
