"""One configured agent."""

from postgate.domain.agent import Agent
from postgate.domain.errors import Unreachable
from postgate.domain.policy import AgentSettings
from postgate.outbox.breaker import Breaker
from postgate.store import lookups
from postgate.store.database import Database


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

    async def _probe(self) -> None:
        """An agent that is there but misconfigured is for its turns to fail on."""
        try:
            await self.agent.check()
        except Unreachable:
            raise
        except Exception:
            return
