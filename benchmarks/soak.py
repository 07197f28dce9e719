"""Steady turns for half an hour, to show what creeps: python -m benchmarks.soak [MINUTES]"""

import sys
import time
from statistics import median

from benchmarks.rig import MB, open_rig, percentile
from benchmarks.turns import check_audit
from tests.postgres import query

CHATS, GAP_S, WINDOWS = 1000, 8, 10
HOT_BYTES = """
    SELECT sum(pg_total_relation_size('postgate.' || name))
    FROM unnest(ARRAY['agenda', 'outbox', 'requests', 'chats', 'processes']) name
"""


def soak(rig, minutes):
    # A history that is full from the third turn on, so that every window does the same work.
    with rig.postgate(agents={"main": rig.sink.agent | {"history_chars": 300}}) as running:
        began, turns = time.monotonic(), 0
        print("| Minute | Turns | p50, ms | p99, ms | Memory, MB | Hot tables, MB |")
        print("|---|---|---|---|---|---|")
        for _ in range(WINDOWS):
            total = CHATS * max(1, round(minutes * 60 / WINDOWS / GAP_S))
            seen = rig.sink.run(total, minutes * 60, chats=CHATS, gap_s=GAP_S, ramp_s=GAP_S)
            times_ms, turns = [1000 * each for each in seen["latencies"]], turns + total
            [(hot,)] = query(running.url, HOT_BYTES)
            print(
                f"| {(time.monotonic() - began) / 60:.0f} | {turns:,} | {median(times_ms):.1f} "
                f"| {percentile(times_ms, 99):.1f} | {running.memory_mb():.0f} | {hot / MB:.1f} |",
                flush=True,
            )
        check_audit(running.url, turns)


if __name__ == "__main__":
    with open_rig() as rig:
        soak(rig, float(sys.argv[1]) if sys.argv[1:] else 30)
