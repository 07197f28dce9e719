"""Any server that speaks OpenAI's Chat Completions or Responses API."""

from typing import Literal

from postgate.adapters.agents.openai.chat import run_chat
from postgate.adapters.agents.openai.models import describe
from postgate.adapters.agents.openai.responses import ResponsesRun, cancel
from postgate.adapters.agents.openai.settings import OpenAISettings
from postgate.adapters.agents.remote import Refused, Remote, checking
from postgate.domain.agent import AgentFailed, Json, Reply, Request


class OpenAI:
    Settings = OpenAISettings

    def __init__(self, settings: OpenAISettings) -> None:
        self._settings = settings
        self._remote = Remote(settings)

    @property
    def rerun(self) -> Literal["until_tools", "never"]:
        return "until_tools" if self._settings.bare_model else "never"

    async def check(self) -> str:
        with checking():
            return await describe(self._remote, self._settings)

    async def run(self, request: Request, reply: Reply) -> None:
        try:
            if self._settings.api == "responses":
                await ResponsesRun(self._remote, self._settings, request, reply).run()
            else:
                await run_chat(self._remote, self._settings, request, reply)
        except Refused as refusal:
            if refusal.status == 404 and "/v1" not in self._remote.address:
                raise AgentFailed(f"{refusal} (base_url usually ends in /v1)") from None
            raise

    async def call_off(self, checkpoint: Json) -> None:
        if "steps" in checkpoint:  # only a response in the background is running
            await cancel(self._remote, checkpoint["response"])

    async def aclose(self) -> None:
        await self._remote.aclose()
