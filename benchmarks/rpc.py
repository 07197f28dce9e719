"""How soon control calls are answered with 40 `sleep 3` in flight: python -m benchmarks.rpc"""

import json
import sys
import tempfile
import time
from collections import defaultdict
from statistics import quantiles

import anyio

from postgate.adapters.rpc.client import spawn
from postgate.store import embedded
from tests.conftest import reachable_folder

ROUNDS = 10
SLOW_CALLS = 40
VOLLEYS = 10  # of the three control calls, in each round
VOLLEY_EVERY_S = 0.2


async def waiting_sessions(client, count):
    """Sessions whose turns wait for approval, so that each call has real work to commit."""
    sessions = [(await client.call("session.create"))["session_id"] for _ in range(count)]
    for session in sessions:
        await client.call("prompt.submit", session_id=session, text="approve")
    waiting = set(sessions)
    while waiting:
        if (event := await client.events.receive())["type"] == "approval.request":
            waiting.remove(event["session_id"])
    return sessions


async def one_round(client, times_ms):
    sessions, slept = await waiting_sessions(client, 2 * VOLLEYS), []

    async def sleep():
        slept.append(await client.call("shell.exec", command="sleep 3"))

    async def timed(first, method, expected, params):
        began = time.perf_counter()
        result = await client.call(method, **params)
        elapsed_ms = (time.perf_counter() - began) * 1000
        assert result == expected, result
        assert not slept, "a slow call was answered first"
        times_ms[method].append(elapsed_ms)
        if first:
            times_ms["while they start"].append(elapsed_ms)

    async with anyio.create_task_group() as tasks:
        for _ in range(SLOW_CALLS):
            tasks.start_soon(sleep)
        for number in range(VOLLEYS):  # the first comes right behind the slow calls
            stopped, allowed = ({"session_id": each} for each in sessions[number::VOLLEYS])
            for call in [
                ("terminal.resize", {"cols": 100}, stopped | {"cols": 100}),
                ("session.interrupt", {"status": "interrupted"}, stopped),
                ("approval.respond", {"resolved": 1}, allowed | {"choice": "once"}),
            ]:
                tasks.start_soon(timed, number == 0, *call)
            await anyio.sleep(VOLLEY_EVERY_S)
    assert [each["code"] for each in slept] == [0] * SLOW_CALLS
    for session in sessions:
        await client.call("session.close", session_id=session)


async def all_rounds(config):
    times_ms = defaultdict(list)
    async with spawn([f"--config={config}"], lambda line: print(line, file=sys.stderr)) as client:
        for _ in range(ROUNDS):
            with anyio.fail_after(60):
                await one_round(client, times_ms)
    return times_ms


async def measure(database_url: str) -> dict[str, float]:
    """Milliseconds for each method, and for all three while the slow calls are starting."""
    with tempfile.TemporaryDirectory() as home:
        agents = {"main": {"kind": "demo", "delay_s": 0}}
        config = anyio.Path(home, "rpc.yaml")
        await config.write_text(
            json.dumps({"home": home, "database_url": database_url, "agents": agents})
        )
        times_ms = await all_rounds(config)
    return {
        f"{name} p{share} ms": quantiles(times, n=100, method="inclusive")[share - 1]
        for name, times in sorted(times_ms.items())
        for share in (50, 99)
    }


if __name__ == "__main__":
    with reachable_folder() as folder:
        figures = anyio.run(measure, embedded.ensure_running(folder))
    for name, value in figures.items():
        print(f"{value:8.1f}  {name}")
