import time
from dataclasses import replace
from typing import Annotated, Any, ClassVar, Literal

import anyio
from pydantic import Field

from postgate.adapters.agents.hermes.approvals import MARGIN_S
from postgate.adapters.agents.hermes.run import STOP_WAIT_S, Run, stop_run
from postgate.adapters.agents.openai.messages import as_messages, session_key
from postgate.adapters.agents.remote import (
    CHECK_TIMEOUT_S,
    Refused,
    Remote,
    RemoteSettings,
    checking,
)
from postgate.domain.agent import AgentFailed, AgentInterrupted, AgentLost, Json, Reply, Request
from postgate.domain.errors import Unreachable
from postgate.domain.policy import AgentSettings, Count, Seconds
from postgate.tasks import finishing_within


class HermesSettings(RemoteSettings):
    model: str | None = None  # one of the server's model routes
    concurrency: Count = 10  # the server's own default limit
    # No more than `approvals.timeout` in Hermes's configuration, which its API does not tell.
    approval_timeout_s: Annotated[Seconds, Field(gt=MARGIN_S)] = 60


class Hermes:
    """A run outlives the gateway, and is found again by its id."""

    Settings: ClassVar[type[AgentSettings]] = HermesSettings
    rerun: Literal["never"] = "never"

    def __init__(self, settings: HermesSettings) -> None:
        self._settings = settings
        address, mark, query = settings.base_url.partition("?")
        base_url = f"{address.rstrip('/').removesuffix('/v1')}/v1{mark}{query}"
        self._remote = Remote(settings.model_copy(update={"base_url": base_url}))

    async def check(self) -> str:
        with checking():
            model = self._remote.cause((await self._capabilities()).get("model"))
        return f"Hermes ({model}) at {self._remote.address}"

    async def run(self, request: Request, reply: Reply) -> None:
        state = dict(request.checkpoint or {})
        run = Run(self._remote, reply, state)
        try:
            # The events of a run can be read only once, so a resumed run has only its status.
            fresh = "run_id" not in state and await self._start(request, reply, state)
            await run.follow(self._settings.approval_timeout_s, with_events=fresh)
        except anyio.get_cancelled_exc_class():
            if reply.stopped and "run_id" in state:
                await run.stop()
            raise

    async def call_off(self, checkpoint: Json) -> None:
        if run_id := checkpoint.get("run_id"):
            await stop_run(self._remote, run_id)

    async def aclose(self) -> None:
        await self._remote.aclose()

    async def _capabilities(self) -> Json:
        try:
            found = await self._remote.call("GET", "/capabilities", timeout_s=CHECK_TIMEOUT_S)
        except AgentInterrupted as error:
            raise Unreachable(str(error)) from None
        match found:
            case {"features": {"run_submission": True}}:
                return found
        raise AgentFailed(f"{self._remote.address} is not a Hermes server with the runs API")

    async def _start(self, request: Request, reply: Reply, state: dict[str, Any]) -> bool:
        """Put the run's id in `state`, and say whether the run is a new one."""
        match (await self._capabilities())["features"].get("runs_idempotency"):
            case {"supported": True, "durable": True, "retention_seconds": int(kept_s)}:
                repeatable = True
                if not state:
                    state["repeatable_until"] = time.time() + kept_s
                    await reply.checkpoint(dict(state))
            case _:
                repeatable = False
        if state and not (repeatable and time.time() < state["repeatable_until"]):
            raise AgentLost("Hermes can no longer tell whether it has started this run")
        try:
            started = await self._submit(request, reply, state)
        except AgentInterrupted as error:
            if repeatable:
                raise Unreachable(str(error)) from None
            raise
        except Refused as error:
            if error.status == 409:
                raise AgentLost(f"an earlier try has started this run: {error}") from None
            raise
        return not started.get("replayed")

    async def _submit(self, request: Request, reply: Reply, state: dict[str, Any]) -> Json:
        """Cancellation waits a little for the id, without which nobody could stop or resume."""
        session = session_key(request.conversation)
        history = (replace(said, attachments=()) for said in request.history)  # it takes only text
        body = {
            "input": as_messages(request.messages, _with_images),
            "conversation_history": as_messages(history, _with_images),
            "instructions": request.instructions or None,
            "session_id": session,
        }
        if self._settings.model:
            body["model"] = self._settings.model
        headers = {"idempotency-key": request.id, "x-hermes-session-key": session}
        async with finishing_within(STOP_WAIT_S):
            started = await self._remote.call("POST", "/runs", json=body, headers=headers)
            if not isinstance(run_id := started.get("run_id"), str):
                raise AgentInterrupted("Hermes gave no run id")
            state.clear()
            state["run_id"] = run_id
            await reply.checkpoint(dict(state))
        return started


def _with_images(text: str, urls: list[str]) -> list[dict[str, Any]]:
    images = [{"type": "image_url", "image_url": {"url": url}} for url in urls]
    return [{"type": "text", "text": text}, *images] if text else images
