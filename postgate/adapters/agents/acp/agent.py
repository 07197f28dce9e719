from typing import ClassVar, Literal

from postgate.adapters.agents.acp.pool import Pool
from postgate.adapters.agents.acp.session import starting
from postgate.adapters.agents.acp.settings import ACPSettings
from postgate.domain.agent import AgentFailed, Reply, Request
from postgate.domain.errors import Misconfigured
from postgate.domain.policy import AgentSettings


class ACP:
    """A turn dies with its process. The session lives on, if the agent can reload it."""

    Settings: ClassVar[type[AgentSettings]] = ACPSettings
    rerun: Literal["never"] = "never"

    def __init__(self, settings: ACPSettings) -> None:
        self._settings = settings
        self._pool = Pool(settings)

    async def check(self) -> str:
        try:
            async with self._pool.lend(conversation="", remembered={}) as session:
                with starting(self._settings):
                    return await session.greet()
        except AgentFailed as error:
            raise Misconfigured(str(error)) from None

    async def run(self, request: Request, reply: Reply) -> None:
        async with self._pool.lend(request.conversation, request.session) as session:
            await session.run(request, reply)

    async def aclose(self) -> None:
        await self._pool.aclose()
