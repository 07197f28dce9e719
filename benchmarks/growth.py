"""The cost of one item at a usual size and at ten times that. Each gives (cost, memory in MB)."""

import time
from contextlib import contextmanager

import anyio
import psycopg

from benchmarks import posts, stored_turns
from benchmarks.rig import MB
from benchmarks.sink import THROTTLED_CHAT
from benchmarks.turns import idle_latency_ms, turns_per_second
from tests.postgres import query

STORED_BYTES = """
    SELECT (SELECT sum(pg_column_size(e.*)) FROM postgate.events e)
         + (SELECT sum(pg_column_size(c.*)) FROM postgate.contents c)
"""


@contextmanager
def stored(rig, turns):
    """A database that holds so many turns already."""
    with rig.database() as (url, _):
        rig.migrate(url)
        anyio.run(stored_turns.fill, url, turns)
        query(url, "CHECKPOINT")
        yield url


def turns_beside_stored(rig, url):
    """µs for each turn."""
    with rig.gateway(url) as (process, _):
        figures = 1e6 / turns_per_second(rig.sink), process.memory_info().rss / MB
        process.terminate()  # so that the next run has nothing to recover
        process.wait(40)
        return figures


def waiting_posts(rig, count, *, throttled):
    """µs for each post, to take the waiting ones in and then to deliver 5,000 others."""
    # Ten in each chat and due tomorrow, or all behind one flood wait.
    chat, at = (THROTTLED_CHAT, "NULL") if throttled else ("-(1 + n / 10)", "now() + '1 day'")
    with rig.postgate() as running:
        query(
            running.url,
            f"SELECT count(postgate.send('tg1:' || {chat}, 'Post ' || n, at => {at})) "
            f"FROM generate_series(1, {count}) n",
        )
        began = time.monotonic()
        while query(running.url, "SELECT EXISTS (SELECT FROM postgate.requests)") == [(True,)]:
            assert time.monotonic() < began + 300, "they were not taken in"
            time.sleep(0.02)
        intake_us = 1e6 * (time.monotonic() - began) / count
        rest = (
            "SELECT count(*) FROM (SELECT FROM postgate.requests UNION ALL SELECT FROM "
            "postgate.agenda WHERE due_at < postgate.clock() OR owner <> 0) busy"
        )
        rate = posts.drain(rig, "postgate", running.url, rest, 5000, 120)
        assert query(running.url, "SELECT count(*) FROM postgate.outbox") == [(count,)]
        return intake_us, 1e6 / rate, running.memory_mb()


def long_conversation(rig, turns=10_000):
    """ms for each of the 500 turns up to a tenth of the way, and up to the end."""
    with rig.postgate() as running:
        for stretch in (turns // 10, turns - turns // 10):
            latencies = rig.sink.run(stretch, within_s=600, chats=1)["latencies"]
            yield 1000 * sum(latencies[-500:]) / 500, running.memory_mb()


def long_answer(rig, size):
    """The gateway's CPU µs, and bytes stored, for each kB of an answer that streams at 100 kB/s."""
    with rig.postgate() as running:
        before_s = running.cpu_s()
        rig.sink.run(1, chats=1, tokens=size // len("word "), rate=20_000)
        cpu_us = 1e6 * (running.cpu_s() - before_s)
        [(stored_bytes,)] = query(running.url, STORED_BYTES)
        return cpu_us * 1000 / size, stored_bytes * 1000 / size, running.memory_mb()


def many_channels(rig, bots):
    """µs for each turn."""
    channels = {f"tg{n}": rig.sink.channel(n) for n in range(1, bots + 1)}
    with rig.postgate(channels=channels) as running:
        return 1e6 / turns_per_second(rig.sink, bots=bots), running.memory_mb()


def behind_an_old_snapshot(rig, total=50_000):
    """Idle ms before and after so many deliveries, none of whose dead rows vacuum may remove."""
    with rig.postgate() as running, psycopg.connect(running.url) as old:
        old.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        old.execute("SELECT count(*) FROM postgate.agenda")
        before_ms = idle_latency_ms(rig.sink)
        rate = posts.drain(rig, "postgate", running.url, posts.UNFINISHED, total, 300)
        return before_ms, idle_latency_ms(rig.sink), rate
