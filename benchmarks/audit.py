"""The audit with many turns stored: `python -m benchmarks.audit TURNS`.

Times are medians in milliseconds, from an HTTP request on loopback to the end of its reply.
"""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from statistics import median

import anyio
import psutil
from alembic import command

from benchmarks import stored_turns
from postgate.projections.filters import KINDS, OUTCOMES, STATES
from postgate.store import embedded
from postgate.store.schema import alembic_config
from tests.postgres import create_database, query
from tests.sites import open_sites

REPEATS = 7
MB = 2**20
TENANTS = ("default", "acme", "small")  # nine chats in ten, one in ten, and five
SHOWN_KINDS = ",".join(kind for kind in KINDS if kind != "progress")  # as in the console
PANELS = [
    "status",
    "posts?state=failed,expired,in_doubt&kind=answer,message,prompt,file,notice&since=7d&limit=5",
    "turns?outcome=failed&since=7d&limit=5",
    "pairings",
    "actions?limit=5",
]
FILTERS = [
    "",
    *(f"state={state}" for state in STATES),
    "channel=tg",
    "channel=quiet",
    "chat=3",
    "sender=3",
    "since=2h",
    "until=20d",
    "text=fox",
    "text=absent",
    "channel=support&state=failed&since=7d",
]


async def measure(database_url: str, turns: int) -> dict[str, float]:
    """The database must hold no turns yet."""
    await anyio.to_thread.run_sync(command.upgrade, alembic_config(database_url), "head")
    await stored_turns.fill(database_url, turns)
    figures = await time_queries(database_url)
    before = _totals(database_url)
    for name, arguments in (("export", ["audit", "export"]), ("rebuild", ["rebuild"])):
        seconds, peak_mb = await anyio.to_thread.run_sync(_run, database_url, arguments)
        figures |= {f"{name} s": seconds, f"{name} peak MB": peak_mb}
    assert _totals(database_url) == before, "the rebuild disagrees with the copied rows"
    return {"turns": before[0][0], **figures}


async def time_queries(database_url):
    tenants = {name: {"read_tokens": [name]} for name in TENANTS}
    ids = query(database_url, f"SELECT id FROM postgate.turn_states ORDER BY id LIMIT {REPEATS}")
    figures = {}
    with tempfile.TemporaryDirectory() as home:
        async with open_sites(database_url, home) as sites:
            site = await sites.start(tenants=tenants)
            operator = sites.client(site)
            for name, path in (("delivered", "turns"), ("timeline", "timelines")):
                times = [await _ms(operator, [f"{path}/{id}"]) for (id,) in ids]
                figures[f"{name} ms"] = median(times)
            cases = [(operator, name, paths) for name, paths in _cases()]
            cases += [
                (sites.client(site, tenant), f"{name}, as tenant {tenant}", paths)
                for tenant in TENANTS
                for name, paths in _cases()
                if name in ("posts", "turns", "counts/posts") or name.startswith("overview")
            ]
            for client, name, paths in cases:
                figures[f"{name} ms"] = median([await _ms(client, paths) for _ in range(REPEATS)])
            await sites.stop(site)
    return figures


def _cases():
    for what, more in (
        ("posts", [f"kind={kind}" for kind in (*KINDS, SHOWN_KINDS)]),
        ("turns", [f"outcome={outcome}" for outcome in OUTCOMES]),
    ):
        for where in FILTERS + more:
            yield f"{what}?{where}".rstrip("?"), [f"{what}?{where}"]
    yield "counts/posts", [f"counts/posts?kind={SHOWN_KINDS}"]
    yield "counts/turns", ["counts/turns"]
    yield "find a message id", ["find?id=absent"]  # a miss has to look everywhere
    for period in ("1h", "24h", "7d"):
        yield f"overview {period}", [f"activity?period={period}", *PANELS]


async def _ms(client, paths):
    """One after another, though the console asks for them together."""
    began = time.perf_counter()
    for path in paths:
        reply = await client.get(f"/v1/{path}")
        assert reply.status_code == (404 if path.startswith("find") else 200), reply.text
    return 1000 * (time.perf_counter() - began)


def _totals(database_url):
    return query(
        database_url,
        "SELECT count(*), count(*) FILTER (WHERE delivered), count(DISTINCT sender) "
        "FROM postgate.turns",
    )


def _run(database_url, arguments):
    """Its seconds, and the most memory that it was seen to hold."""
    began, peak = time.monotonic(), 0
    process = psutil.Popen(
        [sys.executable, "-m", "postgate", *arguments],
        env=os.environ | {"POSTGATE_DATABASE_URL": database_url},
        stdout=subprocess.DEVNULL,
    )
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            peak = max(peak, process.memory_info().rss)
        time.sleep(0.02)
    assert process.returncode == 0, f"postgate {arguments} failed"
    return time.monotonic() - began, peak / MB


def main(turns):
    # The server's account must be able to reach it, which TMPDIR does not promise.
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        Path(folder).chmod(0o711)
        home = Path(folder) / "home"
        try:
            figures = anyio.run(measure, create_database(embedded.ensure_running(home)), turns)
        finally:
            embedded.stop(home)
    for name, value in figures.items():
        print(f"{value:12,.1f}  {name}")


if __name__ == "__main__":
    main(int(sys.argv[1]))
