"""A conversation is an A2A context, and each of its turns a task."""

from typing import ClassVar, Literal

from postgate.adapters.agents.a2a.client import A2ASettings, Client
from postgate.adapters.agents.a2a.turn import Turn
from postgate.domain.agent import Json, Reply, Request
from postgate.domain.policy import AgentSettings


class A2A:
    Settings: ClassVar[type[AgentSettings]] = A2ASettings
    rerun: Literal["never"] = "never"

    def __init__(self, settings: A2ASettings) -> None:
        self._settings = settings
        self._client = Client(settings)

    async def check(self) -> str:
        endpoint = await self._client.discover()
        manner = "streaming" if endpoint.streaming else "polled"
        return f"{endpoint.name} (A2A, {manner}) at {endpoint.url.partition('?')[0]}"

    async def run(self, request: Request, reply: Reply) -> None:
        await Turn(self._client, self._settings, request, reply).run()

    async def call_off(self, checkpoint: Json) -> None:
        await self._client.cancel(checkpoint["task"])

    async def aclose(self) -> None:
        await self._client.aclose()
