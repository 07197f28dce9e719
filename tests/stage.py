"""A simulated Telegram and model, a real database, and gateways in this process between them."""

from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial

import anyio
import psycopg
from psycopg.rows import namedtuple_row

from postgate.app import open_gateway
from postgate.domain import posting
from postgate.settings import parse_settings
from postgate.tasks import background
from tests.simulators.model import Model
from tests.simulators.telegram import TelegramSimulator

PATIENCE_S = 20


async def until(condition, within_s=PATIENCE_S):
    """Wait for something to be true, and return it."""
    with anyio.fail_after(within_s):
        while not (value := condition()):
            await anyio.sleep(0.01)
    return value


def clock_ahead_by(seconds):
    return (
        "CREATE OR REPLACE FUNCTION postgate.clock() RETURNS float8 LANGUAGE sql "
        f"RETURN extract(epoch FROM clock_timestamp()) + {seconds}"
    )


async def scripted(turn):
    """The target of a `python` agent that does what the running test says."""
    return await Stage.script(turn)


class Stage:
    script = None

    def __init__(self, database_url, telegram, model, tasks):
        self.database_url = database_url
        self.telegram = telegram
        self.model = model
        self.gateways = []
        self._tasks = tasks
        self._running = {}
        self._clock_moved_s = 0.0

    def settings(self, channel=None, agent=None, **more):
        """As a dict, for one channel `tg` and one agent `main`."""
        channel = {"allow": ["*"], "pacing": False, **(channel or {})}
        main = {"kind": "openai", "base_url": self.model.base_url, "model": "tiny"}
        agent = agent if agent and "kind" in agent else main | (agent or {})
        return {
            "database_url": self.database_url,
            "channels": {"tg": self.telegram.settings(**channel)},
            "agents": {"main": agent},
            **more,
        }

    async def start(self, *, intake=True, worker=True, abilities=None, ready=True, **settings):
        """Start a gateway. Lost calls get less time to land than in earnest, to save waiting."""
        parsed = parse_settings(self.settings(**settings))
        abilities = {"quiet_s": 0.3, "preview_interval_s": 0.1, **(abilities or {})}
        gateway = await self._tasks.start(self._serve, parsed, intake, worker, abilities)
        self.gateways.append(gateway)
        await until(lambda: not (ready and gateway.problems()))
        return gateway

    async def start_with(self, script, agent=None, **settings):
        """Start a gateway whose agent is this function."""
        Stage.script = script
        agent = {"kind": "python", "target": "tests.stage:scripted", **(agent or {})}
        return await self.start(agent=agent, **settings)

    async def _serve(self, settings, intake, worker, abilities, task_status):
        ended = anyio.Event()
        with anyio.CancelScope() as scope:
            async with open_gateway(settings, intake=intake, worker=worker) as gateway:
                for channel in gateway.channels.values():
                    if channel.settings.platform == "telegram":
                        platform = channel.platform
                        platform.abilities = replace(platform.abilities, **abilities)
                self._running[gateway] = (scope, ended)
                task_status.started(gateway)
                await anyio.sleep_forever()
        ended.set()

    async def crash(self, gateway=None):
        """End a gateway between calls to the platform, leaving its lease to run out.

        A test sees a message before the gateway has recorded it, so without the wait, chance
        would decide whether that message is in doubt.
        """
        await self.between_calls()
        await self.crash_at_once(gateway)

    async def crash_at_once(self, gateway=None):
        gateway = gateway or self.gateways[-1]
        self.gateways.remove(gateway)
        scope, ended = self._running.pop(gateway)
        scope.cancel()
        await ended.wait()

    async def between_calls(self):
        """Wait until the outcome of every call is stored, so that a crash leaves none in doubt."""
        await until(lambda: all(outcome for _, outcome in self.attempts()))

    async def crash_long_ago(self):
        """End the only gateway, with its lease over already."""
        await self.crash()
        self.sql("UPDATE postgate.processes SET expires_at = now() - interval '1 minute'")

    async def stop(self, gateway=None, grace_s=5):
        gateway = gateway or self.gateways[-1]
        await gateway.shut_down(grace_s)
        await self.crash_at_once(gateway)

    def pass_time(self, seconds):
        """Move the database's clock on, for everything but leases."""
        self._clock_moved_s += seconds
        self.sql(clock_ahead_by(self._clock_moved_s))

    def sql(self, statement, *values):
        with psycopg.connect(self.database_url, row_factory=namedtuple_row) as connection:
            cursor = connection.execute(statement, values or None)
            return cursor.fetchall() if cursor.description else None

    def turns(self):
        return self.sql("SELECT * FROM postgate.turns ORDER BY started_at")

    def posts(self, kind="answer"):
        return self.sql("SELECT * FROM postgate.posts WHERE kind = %s ORDER BY opened_at", kind)

    def attempts(self):
        rows = self.sql("SELECT action, outcome FROM postgate.attempts ORDER BY started_at, number")
        return [tuple(row) for row in rows]

    async def delivered(self, count=1):
        """Wait until the audit says that this many turns have had their answer."""
        await until(lambda: sum(turn.delivered for turn in self.turns()) >= count)

    async def shows(self, chat, *texts, thread=None):
        """Wait until the bot's messages in a chat are exactly these."""
        try:
            await until(lambda: self.telegram.texts(chat, thread) == list(texts))
        except TimeoutError:
            assert self.telegram.texts(chat, thread) == list(texts)

    async def sees(self, chat, words, thread=None):
        """Wait for a visible message of the bot that contains these words, and return it."""
        visible = partial(self.telegram.visible, chat, thread)
        return await until(lambda: next((m for m in visible() if words in m.text), None))

    async def in_state(self, state, kind="answer"):
        return await until(lambda: next((p for p in self.posts(kind) if p.state == state), None))

    async def operate(self, verb, post, chat=101):
        gateway = self.gateways[-1]
        ref = gateway.channels["tg"].ref(str(chat))
        return await gateway.log.change(ref, lambda c: posting.operate(c, post, verb, "a test"))

    async def settled(self):
        """Wait until every update is taken, and no turn or post is unfinished."""
        unfinished = (
            "SELECT 1 FROM postgate.posts WHERE settled_at IS NULL "
            "UNION ALL SELECT 1 FROM postgate.agenda WHERE queue LIKE '%:%' OR owner <> 0"
        )
        await until(lambda: not self.telegram.updates and not self.sql(unfinished))


@asynccontextmanager
async def open_stage(database_url, **telegram_options):
    async with (
        TelegramSimulator(**telegram_options) as telegram,
        Model() as model,
        background() as tasks,
    ):
        yield Stage(database_url, telegram, model, tasks)
