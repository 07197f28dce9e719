"""One chaos run: people ask while everything fails, the faults stop, and the chats are judged."""

import logging
import random
from collections import Counter, defaultdict
from contextlib import AsyncExitStack
from dataclasses import dataclass

import anyio

from postgate.domain.platform import CanFind
from postgate.domain.post import SWEEPS_S
from postgate.testing.conformance import Chat
from tests.chaos import cluster
from tests.chaos.judge import FAULTS, NOTES, Audited, Verdict
from tests.chaos.mayhem import Mayhem, spoil_calls
from tests.chaos.script import QUESTION, Script
from tests.commands import Commands
from tests.harnesses.discovery import harnesses_of
from tests.simulators.model import Model

log = logging.getLogger(__name__)

REPLICAS = 3
PATIENCE_S = 12  # after this a person writes again, although the model has not had the last one
BURSTS = 0.15
MOST_AHEAD = 4  # questions in one chat that the model has not had, so that a slow machine keeps up

UNFINISHED = """
    SELECT 1 FROM postgate.posts WHERE settled_at IS NULL
    UNION ALL SELECT 1 FROM postgate.agenda WHERE queue LIKE '%:%' OR owner <> 0"""
LISTENING = """
    SELECT DISTINCT key FROM postgate.processes, jsonb_each(status -> 'channels')
    WHERE value -> 'listening' = 'true'"""


@dataclass(frozen=True)
class Plan:
    turns: int
    platforms: tuple[str, ...]  # NAME, or NAME-VARIANT for a further harness: slack-webhook
    seed: int = 0
    chats: int = 12  # on each platform
    rate: float = 20  # questions a second, at most
    pacing: bool = False
    settle_s: float = 180  # from the end of the faults until the verdict, at most


@dataclass
class Report:
    verdicts: dict  # by channel
    dealt: Counter
    attempts: Counter  # by outcome
    reruns: int
    troubles: list

    @property
    def faults(self):
        found = {name: each.faults for name, each in self.verdicts.items() if each.faults}
        return found | ({"processes": self.troubles} if self.troubles else {})

    def __str__(self):
        rows = {"": list(self.verdicts), "turns": [each.turns for each in self.verdicts.values()]}
        for kind in (*FAULTS, *NOTES):
            rows[kind] = [len(each.found[kind]) for each in self.verdicts.values()]
        lines = [f"{name:24}" + "".join(f"{n:>18}" for n in row) for name, row in rows.items()]
        for name, counts in (("faults", self.dealt), ("calls", self.attempts)):
            lines.append(f"{name}: " + ", ".join(f"{n} {kind}" for kind, n in counts.most_common()))
        lines.append(f"turns run again: {self.reruns}")
        for name, verdict in self.verdicts.items():
            for kind, cases in verdict.faults.items():
                lines += [f"{name}, {kind}: {case}" for case in cases[:10]]
        return "\n".join(lines + self.troubles)


def harness_named(name):
    platform, _, variant = name.partition("-")
    return next(each for each in harnesses_of(platform) if variant in each.__name__.lower())


async def run(plan, folder):
    """`folder` gets the database and each process's log."""
    script, postgres, members = Script(plan.seed), cluster.Postgres(folder / "home"), []
    async with AsyncExitStack() as stack:
        enter = stack.enter_async_context
        stack.callback(postgres.close)
        await postgres.start()
        model = await enter(Model(script.reply, keep=0))
        front = await enter(cluster.load_balancer(members))
        harnesses = {
            name: await enter(harness_named(name)(f"{front}/hooks/{name}", plan.seed))
            for name in plan.platforms
        }
        settings = _settings(plan, postgres, model, harnesses)
        async with cluster.replicas(folder, settings, REPLICAS) as replicas:
            members += replicas
            mayhem = Mayhem(plan.seed, replicas, postgres, list(harnesses.values()))
            await _wait_for_rows(postgres, LISTENING, len(harnesses), cluster.START_S)
            await _ask_amid_faults(plan, script, harnesses, mayhem)
            troubles = await _settle(plan, script, harnesses, postgres)
        troubles += [trouble for replica in replicas for trouble in replica.troubles]
        audit = await _audit(folder, settings)
        verdicts = {name: await _judge(name, harnesses[name], script, audit) for name in harnesses}
        attempts = await postgres.sql("SELECT outcome, count(*) FROM postgate.attempts GROUP BY 1")
        reruns = sum(turn.runs > 1 for turns in audit.values() for turn in turns)
        return Report(verdicts, mayhem.dealt, Counter(dict(attempts)), reruns, troubles)


def _settings(plan, postgres, model, harnesses):
    # With `queue`, each question is a turn of its own.
    usual = {"busy": "queue", "pacing": plan.pacing}
    agent = {"kind": "openai", "base_url": model.base_url, "model": "tiny", "rerun": True}
    return {
        "database_url": postgres.url,
        "shutdown_grace_s": 1,  # shorter than some turns
        "channels": {name: harness.settings() | usual for name, harness in harnesses.items()},
        "agents": {"main": agent},
    }


def _adapter(harness):
    return harness.adapter(harness.adapter.Settings(**harness.settings()))


async def _ask_amid_faults(plan, script, harnesses, mayhem):
    people = [
        (name, Chat(number + 1, kinds[number % len(kinds)]))
        for number in range(plan.chats)
        for name, harness in harnesses.items()
        if (kinds := [kind for kind in ("direct", "group", "thread") if kind not in harness.lacks])
    ]
    sizes = {name: _adapter(each).abilities.text.size for name, each in harnesses.items()}
    gap_s, asked = len(people) / plan.rate, anyio.Event()

    async def converse(name, chat, questions):
        dice, began = random.Random(f"{plan.seed} {name} {chat}"), anyio.current_time()
        for number in range(questions):
            if not (number and dice.random() < BURSTS):
                with anyio.move_on_after(PATIENCE_S):
                    for earlier in script.asked[name, chat][-1:]:
                        await earlier.heard.wait()
                await anyio.sleep_until(began + (number + dice.random()) * gap_s)
            with anyio.move_on_after(plan.settle_s):
                await _heard(
                    script.asked[name, chat][-MOST_AHEAD : 1 - MOST_AHEAD], harnesses[name]
                )
            question = script.question(name, chat, sizes[name])
            await harnesses[name].say(chat, question.text)
            if question.number % 500 == 499:
                log.info("%d questions have been asked.", question.number + 1)

    for harness in harnesses.values():
        spoil_calls(harness)
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(mayhem.run, asked)
        async with anyio.create_task_group() as asking:
            for index, person in enumerate(people):
                asking.start_soon(converse, *person, len(range(index, plan.turns, len(people))))
        asked.set()
    for harness in harnesses.values():
        harness.heal()


async def _settle(plan, script, harnesses, postgres):
    """Wait for all work to end. The sweeps of the next quarter of an hour are brought forward."""
    log.info("The faults have stopped.")
    with anyio.move_on_after(plan.settle_s):
        for (name, _), questions in script.asked.items():
            await _heard(questions, harnesses[name])
        await _wait_for_rows(postgres, UNFINISHED, 0)
        await postgres.pass_time(max(SWEEPS_S["create"]))
        await _wait_for_rows(postgres, "SELECT 1 FROM postgate.agenda", 0)
        return []
    return [f"work was still unfinished {plan.settle_s:g} s after the last fault"]


async def _heard(questions, harness):
    for question in questions:
        while not (question.heard.is_set() or question.text in harness.dropped()):
            with anyio.move_on_after(1):
                await question.heard.wait()


async def _wait_for_rows(postgres, query, count, within_s=None):
    with anyio.fail_after(within_s):
        while len(await postgres.sql(query)) != count:
            await anyio.sleep(0.25)


async def _audit(folder, settings):
    """Each question's turns, as the command lists them."""
    postgate = Commands(folder)
    postgate.configure({"database_url": settings["database_url"]})
    listed = await postgate("audit", "list", "--json")
    posts, audit = {post["id"]: post for post in listed.objects()}, defaultdict(list)
    for turn in (await postgate("audit", "list", "--turns", "--json")).objects():
        post = posts.get(turn["post_id"], {"message_ids": [], "possible_repeat": False})
        facts = (turn["delivered"], turn["runs"], len(post["message_ids"]), post["possible_repeat"])
        asked = QUESTION.fullmatch(turn["excerpt"].strip())
        assert asked, f"a turn answers what nobody asked: {turn}"
        audit[int(asked[1])].append(Audited(turn["id"], *facts))
    return audit


async def _judge(name, harness, script, audit):
    verdict, adapter = Verdict(), _adapter(harness)
    abilities = adapter.abilities
    evidence = isinstance(adapter, CanFind) or abilities.receipts or abilities.key_window_s > 0
    for (channel, chat), questions in script.asked.items():
        if channel == name:
            shown = await harness.ever_shown(chat)
            verdict.judge(questions, shown, audit, evidence=evidence, dropped=harness.dropped())
    return verdict
