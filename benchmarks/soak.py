"""Steady turns for half an hour, to show what creeps."""

from statistics import median

from benchmarks.rig import MB, percentile
from benchmarks.turns import check_audit
from tests.postgres import query

MINUTES, WINDOWS = 30, 10
CHATS, GAP_S = 1000, 8
HOT_BYTES = """
    SELECT sum(pg_total_relation_size('postgate.' || name))
    FROM unnest(ARRAY['agenda', 'outbox', 'requests', 'chats', 'processes']) name
"""


def windows(rig):
    """The figures of each stretch in turn."""
    # A history that is full from the third turn on, so that every window does the same work.
    with rig.postgate(agents={"main": rig.sink.agent | {"history_chars": 300}}) as running:
        total = CHATS * round(MINUTES * 60 / WINDOWS / GAP_S)
        for _ in range(WINDOWS):
            seen = rig.sink.run(total, MINUTES * 60, chats=CHATS, gap_s=GAP_S, ramp_s=GAP_S)
            times_ms = [1000 * each for each in seen["latencies"]]
            [(hot,)] = query(running.url, HOT_BYTES)
            yield {
                "p50, ms": median(times_ms),
                "p99, ms": percentile(times_ms, 99),
                "memory, MB": running.memory_mb(),
                "hot tables, MB": float(hot) / MB,
            }
        check_audit(running.url, total * WINDOWS)
