"""Blocking code needs no rewriting: a plain function runs in a thread of its own.

Run it with `kind: python` and `target: examples.blocking:agent`.
"""

import shutil
from collections.abc import Iterator

from postgate import BlockingTurn


def agent(turn: BlockingTurn) -> Iterator[str]:
    if not turn.approve("Look at the server's disk"):
        yield "I left the disk alone."
        return
    turn.step("disk_usage")
    usage = shutil.disk_usage(".")
    yield f"{usage.free / 1e9:.1f} GB free"
    yield f" of {usage.total / 1e9:.1f} GB."
