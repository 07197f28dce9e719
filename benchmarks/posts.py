"""Posts from another program to the sink, through postgate and through Postgres queues.

For each system the producers are one process and the worker is another.
"""

import json
import subprocess
import sys
import time
from contextlib import contextmanager
from importlib import import_module
from statistics import median

from benchmarks.rig import helper
from benchmarks.sink import FILLER
from tests.postgres import query

PEERS = ("pgqueuer", "procrastinate", "dbos")
CAP_S = 6  # a slower system is rated on what it has done by then
CONNECT_S = 2  # the peers' workers do not say when they are ready
UNFINISHED = "SELECT (SELECT count(*) FROM postgate.requests) + count(*) FROM postgate.outbox"


def host(*arguments):
    command = [sys.executable, "-m", "benchmarks.queue_host", *arguments]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, timeout=600).stdout


def produce(name, url, total, chats=500, text=FILLER, within_s=CAP_S, **job):
    """When it began and ended, and how many it enqueued."""
    job |= {"total": total, "chats": chats, "text": text, "within_s": within_s}
    return json.loads(host(name, "produce", url, json.dumps(job)))


@contextmanager
def system(rig, name, working=True, **setup):
    """Yields the database's URL for the producers, and a query for the work that is left."""
    if name == "postgate":
        with rig.postgate(**setup) as running:
            if not working:
                running.process.kill()
            yield running.url, UNFINISHED
        return
    unfinished = import_module(f"benchmarks.peers.{name}").UNFINISHED
    with rig.database(**setup) as (url, _):
        host(name, "prepare", url)
        if working:
            with helper("queue_host", name, "work", url, rig.sink.url):
                time.sleep(CONNECT_S)
                yield url, unfinished
        else:
            yield url, unfinished


def drain(rig, name, url, unfinished, total, cap_s=CAP_S, **job):
    """Posts a second, from the first enqueue to the last recorded delivery."""
    rig.sink.start(total=total)
    began, _, enqueued = produce(name, url, total, within_s=cap_s, **job)
    seen = rig.sink.result(max(0, began + cap_s - time.monotonic()))
    assert not seen["faults"], f"{name}: {seen['faults']} repeated or out of order"
    if seen["arrived"] < total:
        assert name != "postgate", f"{seen['arrived']} of {enqueued} arrived"
        return seen["arrived"] / (seen["last_at"] - began)
    while query(url, unfinished) != [(0,)]:
        assert time.monotonic() < began + 2 * cap_s, f"{name} did not record its deliveries"
        time.sleep(0.005)
    return total / (time.monotonic() - began)


def posts_per_second(rig, name, total, job=None, **setup):
    # The two that can finish are given the time to.
    cap_s = CAP_S if name in PEERS[1:] else 120
    with system(rig, name, **setup) as (url, unfinished):
        return drain(rig, name, url, unfinished, total, cap_s, **(job or {}))


def long_posts_per_second(rig, name, text):
    return posts_per_second(rig, name, 2000, {"chats": 100, "text": text})


def enqueues_per_second(rig, name, **setup):
    with system(rig, name, working=False, **setup) as (url, _):
        began, ended, enqueued = produce(name, url, 50_000, within_s=3)
    return enqueued / (ended - began)


def idle_latency_ms(rig, name, **setup):
    with system(rig, name, **setup) as (url, _):
        return _latency_ms(rig, name, url)


def _latency_ms(rig, name, url):
    rig.sink.start(total=100)
    produce(name, url, 100, chats=1, gap_s=0.025)
    return 1000 * median(rig.sink.complete()["latencies"])


def through(rig, interface):
    """One of postgate's other ways to send."""
    with rig.postgate() as running:
        where = running.addresses[0] if interface == "http" else running.url
        idle_ms = _latency_ms(rig, interface, where)
        rig.sink.start(total=5000)
        began, *_ = produce(interface, where, 5000, within_s=120)
        last_at = rig.sink.complete()["last_at"]
    return {"idle": idle_ms, "sent": 5000 / (last_at - began)}
