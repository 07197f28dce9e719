"""One configured agent."""

import logging
from contextlib import suppress
from itertools import count

import anyio

from postgate.domain.agent import Agent, AgentInterrupted, CanCallOff
from postgate.domain.errors import Unreachable
from postgate.domain.policy import AgentSettings
from postgate.domain.reports import backoff_s
from postgate.domain.turn import Turn
from postgate.outbox.breaker import Breaker, explain
from postgate.store import lookups
from postgate.store.database import Database

log = logging.getLogger(__name__)


class Seat:
    def __init__(self, name: str, agent: Agent, settings: AgentSettings) -> None:
        self.name = name
        self.agent = agent
        self.settings = settings
        self.running = 0
        self.backlog = False  # turns are waiting on the agenda, so no other may go ahead of them
        self.used_tools = False
        self.breaker = Breaker(f"Agent {name}", self._probe, threshold=1)

    @property
    def room(self) -> int:
        return self.settings.concurrency - self.running

    async def may_rerun(self, database: Database) -> bool:
        if self.settings.rerun is not None:
            return self.settings.rerun
        if self.agent.rerun != "until_tools":
            return self.agent.rerun == "always"
        if not self.used_tools:
            self.used_tools = await database.insist(
                lambda: lookups.has_used_tools(database, self.name)
            )
        return not self.used_tools

    async def call_off(self, turn: Turn) -> None:
        """Stop what is left of a turn's work. An agent that is down gets as long as a run would."""
        if not isinstance(self.agent, CanCallOff):
            return None
        try:
            with anyio.fail_after(self.settings.timeout_s):
                for failures in count():
                    with suppress(Unreachable, AgentInterrupted):
                        return await self.agent.call_off(turn.checkpoint)
                    await anyio.sleep(backoff_s(failures))
        except Exception as error:
            log.warning("The work of turn %s may still be running: %s", turn.id, explain(error))

    async def _probe(self) -> None:
        """An agent that is there but misconfigured is for its turns to fail on."""
        try:
            await self.agent.check()
        except Unreachable:
            raise
        except Exception:
            return
