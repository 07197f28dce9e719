"""The CPU time of each adapter on small and large inputs: python -m benchmarks.adapters [NAME...]

Calls are timed with the simulator, if that runs in this process, so they are upper bounds.
"""

import sys
import time

import anyio

from benchmarks.rig import RICH
from postgate.adapters.registry import agent_class
from postgate.domain.markdown import parse
from postgate.domain.splitting import split
from postgate.testing import run_agent
from postgate.testing.conformance.stage import open_stage
from tests.adapters.agents.test_contract import KINDS
from tests.harnesses.discovery import PLATFORMS, harnesses_of

REPEATS = 5
PATIENCE_S = 2  # no repeats after this: some peers take many seconds to stream 150 kB by the word


async def least_ms(work):
    times = []
    deadline = time.monotonic() + PATIENCE_S
    for number in range(REPEATS):
        began = time.thread_time()
        await work(number)
        times.append(time.thread_time() - began)
        if time.monotonic() > deadline:
            break
    return 1000 * min(times)


async def platform_row(name):
    async def receiving(number):
        await stage.harness.say(stage.chat(), f"Question {number}")
        await stage.hears(f"Question {number}")

    def laying_out(copies):
        async def work(_):
            split(parse("\n\n".join([RICH] * copies)), stage.adapter.abilities.text)

        return work

    async with open_stage(harnesses_of(name)[0]) as stage:
        received_ms = await least_ms(receiving)
    return [await least_ms(laying_out(copies)) for copies in (1, 10, 100)] + [received_ms]


async def agent_row(name):
    async with KINDS[name].launch() as peer:
        kind = agent_class(peer.settings["kind"])
        agent = kind(kind.Settings(**peer.settings))

        def echoing(copies):
            text = " ".join(RICH.split() * copies)

            async def work(_):
                assert text in (await run_agent(agent, text)).answer

            return work

        try:
            return [await least_ms(echoing(copies)) for copies in (1, 10, 100)]
        finally:
            await agent.aclose()


async def main(chosen):
    sizes = "1.5 kB | 15 kB | 150 kB"
    agents = [name for name, kind in KINDS.items() if name != "hermes" and not kind.prompts_only]
    for heading, names, row in (
        (f"| Laying out, ms | {sizes} | Receiving one |", sorted(PLATFORMS), platform_row),
        (f"| An echo, ms | {sizes} |", agents, agent_row),
    ):
        print(f"\n{heading}\n{'|---' * (heading.count('|') - 1)}|")
        for name in (name for name in names if name in chosen or not chosen):
            print(f"| {name} |", " | ".join(f"{ms:.1f}" for ms in await row(name)), "|", flush=True)


if __name__ == "__main__":
    anyio.run(main, sys.argv[1:])
