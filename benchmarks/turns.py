"""Whole turns through a Telegram channel and a model, beside a relay that stores nothing."""

import subprocess
import sys
import time
from statistics import median

from benchmarks.rig import ANSWERS, MB, helper
from tests.postgres import query

TURNS, CHATS, IDLE_TURNS = 6000, 1000, 100


def turns_per_second(sink, total=TURNS, chats=CHATS, **job):
    seen = sink.run(total, chats=chats, **job)
    return total / (seen["last_at"] - seen["began_at"])


def idle_latency_ms(sink):
    return 1000 * median(sink.run(IDLE_TURNS, chats=1, gap_s=0.025)["latencies"])


def check_audit(url, turns):
    for _ in range(100):
        if query(url, "SELECT count(*) FROM postgate.turns WHERE delivered") == [(turns,)]:
            return
        time.sleep(0.05)
    raise AssertionError("the audit does not agree with the chats")


def long_turns_per_second(sink):
    total = TURNS // 3
    return {name: turns_per_second(sink, total, answer=text) for name, text in ANSWERS.items()}


def of_relay(rig):
    with helper("relay", rig.sink.url):
        figures = {"idle": idle_latency_ms(rig.sink), "turns": turns_per_second(rig.sink)}
        return figures | long_turns_per_second(rig.sink)


def of_postgate(rig, **setup):
    with rig.postgate(**setup) as running:
        figures = {"idle": idle_latency_ms(rig.sink), "turns": turns_per_second(rig.sink)}
        figures["loaded_mb"] = running.memory_mb()
        check_audit(running.direct_url, IDLE_TURNS + TURNS)
    if not setup:
        with rig.postgate():
            figures |= long_turns_per_second(rig.sink)
    return figures


def footprint(rig):
    with rig.database() as (url, _):
        rig.migrate(url)
        began = time.monotonic()
        with rig.gateway(url) as (process, _):
            ready_s = time.monotonic() - began
            time.sleep(1)
            process.cpu_percent()
            time.sleep(10)
            idle = {"idle_cpu": process.cpu_percent(), "idle_mb": process.memory_info().rss / MB}
            turns_per_second(rig.sink)
            idle["loaded_mb"] = process.memory_info().rss / MB
    began = time.monotonic()
    subprocess.run([sys.executable, "-m", "postgate", "--help"], check=True, capture_output=True)
    return idle | {"ready_s": ready_s, "help_s": time.monotonic() - began}
