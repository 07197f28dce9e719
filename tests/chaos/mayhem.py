"""The faults of a run. They are dealt from a shuffled deck, so that a short run meets them all."""

import logging
import random
import signal
from collections import Counter

import anyio

log = logging.getLogger(__name__)

LOST_CALLS = {"lose_request": 0.02, "lose_reply": 0.03, "fail_after": 0.02}
# Telegram's waits of up to 8 s may come after the write, and longer ones cannot.
FLOOD_WAITS_S = {2: 0.01, 9: 0.004}
DECK = (
    "kill -9",
    "kill -9",
    "SIGTERM",
    "short SIGSTOP",
    "long SIGSTOP",
    "database restart",
    "database kill -9",
    "platform outage",
)
PAUSE_S = (2, 6)


def spoil_calls(harness):
    harness.fail_randomly(LOST_CALLS)
    for harness.throttle_s, chance in FLOOD_WAITS_S.items():
        harness.fail_randomly({"throttle": chance})


class Mayhem:
    """Faults overlap, but each replica, platform or database has one at a time."""

    def __init__(self, seed, replicas, postgres, harnesses):
        self.dealt = Counter()
        self._dice = random.Random(seed)
        self._replicas, self._postgres, self._harnesses = replicas, postgres, harnesses
        self._locks = {each: anyio.Lock() for each in (*replicas, postgres, *harnesses)}

    async def run(self, enough):
        """Deal at least one whole deck, then until `enough` is set. Returns when all is mended."""
        async with anyio.create_task_group() as tasks:
            while not enough.is_set():
                for fault in self._dice.sample(DECK, len(DECK)):
                    await anyio.sleep(self._dice.uniform(*PAUSE_S))
                    if enough.is_set() and self.dealt.total() >= len(DECK):
                        break
                    await tasks.start(self._deal, fault, self._victim(fault), self._dice.random())

    def _victim(self, fault):
        if fault.startswith("database"):
            return self._postgres
        return self._dice.choice(self._harnesses if fault == "platform outage" else self._replicas)

    async def _deal(self, fault, victim, severity, task_status):
        async with self._locks[victim]:
            task_status.started()
            log.info("%s: %s", fault, victim if victim in self._replicas else type(victim).__name__)
            self.dealt[fault] += 1
            await self._inflict(fault, victim, severity)

    async def _inflict(self, fault, victim, severity):
        match fault:
            case "kill -9":
                await victim.end(signal.SIGKILL)
            case "SIGTERM":
                await victim.end(signal.SIGTERM)
            case "short SIGSTOP" | "long SIGSTOP":  # within its lease, or well past it
                async with victim.frozen():
                    await anyio.sleep(5 * severity + (8 if fault == "long SIGSTOP" else 0))
            case "database restart" | "database kill -9":
                await (victim.stop() if fault == "database restart" else victim.kill())
                await anyio.sleep(8 * severity**3)
                await victim.start()
            case "platform outage":
                await victim.go_down()
                await anyio.sleep(1 + 5 * severity)
                await victim.come_back()
