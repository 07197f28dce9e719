"""Following one run to its end: by its events while they last, then by its status."""

import hashlib
import logging
from contextlib import suppress
from typing import Any
from urllib.parse import quote

import anyio

from postgate.adapters.agents.hermes.approvals import Approvals
from postgate.adapters.agents.remote import Refused, Remote
from postgate.domain.agent import AgentFailed, AgentInterrupted, AgentLost, Json, Reply
from postgate.domain.errors import PostgateError, Unreachable
from postgate.tasks import background

log = logging.getLogger(__name__)

POLL_EVERY_S = 0.5
STOP_WAIT_S = 5.0
ENDINGS = ("completed", "failed", "cancelled", "interrupted")


class Run:
    """`state` is the checkpoint: the run's id, its open approvals, and its latest words."""

    def __init__(self, remote: Remote, reply: Reply, state: dict[str, Any]) -> None:
        self._remote = remote
        self._reply = reply
        self._state = state
        self._written: list[str] = []  # since the last step

    @property
    def _path(self) -> str:
        return _path_of(self._state["run_id"])

    async def follow(self, approval_timeout_s: float, *, with_events: bool) -> None:
        async with background() as tasks:
            approvals = Approvals(self._call, self._reply, self._state, tasks, approval_timeout_s)
            ending = await self._read_events(approvals) if with_events else None
            ending = ending or await self._poll(approvals)
        match ending:
            case {"status": "completed"}:
                self._answer(str(ending.get("output") or ""))
            case {"status": "failed"}:
                raise AgentFailed(f"the run failed: {self._remote.cause(ending.get('error'))}")
            case {"status": "cancelled"}:
                raise AgentFailed("the run was stopped on the Hermes side")
            case _:
                raise AgentLost("Hermes restarted during the run")

    async def stop(self) -> None:
        try:
            with anyio.fail_after(STOP_WAIT_S, shield=True):
                await stop_run(self._remote, self._state["run_id"])
        except (PostgateError, TimeoutError) as error:
            cause = str(error) or "no answer"
            log.warning("Hermes run %s may still be running: %s", self._state["run_id"], cause)

    async def _read_events(self, approvals: Approvals) -> Json | None:
        """The run's ending, or None if the stream broke first."""
        with suppress(AgentInterrupted, Refused, Unreachable):
            async with self._remote.stream("GET", f"{self._path}/events") as events:
                async for sent in events:
                    event = sent.json()
                    subject, _, status = str(event.get("event")).partition(".")
                    if subject == "run" and status in ENDINGS:
                        return {**event, "status": status}
                    await self._show(event)
                    await approvals.see_event(event)
        return None

    async def _show(self, event: Json) -> None:
        match event:
            case {"event": "message.delta", "delta": str(text)}:
                if text := text if self._written else text.lstrip("\n"):
                    self._written.append(text)
                    self._reply.write(text)
            case {"event": "tool.started", "tool": str(tool)}:
                self._reply.step(tool, str(event.get("preview") or ""))
                if self._written:
                    self._state["said"] = _digest("".join(self._written))
                    self._written.clear()
                    await self._reply.checkpoint(dict(self._state))

    async def _poll(self, approvals: Approvals) -> Json:
        while True:
            status = await self._call("GET")
            if status.get("status") in ENDINGS:
                return status
            if "status" not in status:
                raise AgentFailed("Hermes gave no status for the run")
            await approvals.see_status(status)
            await anyio.sleep(POLL_EVERY_S)

    async def _call(self, method: str, action: str = "", **options: Any) -> Json:
        """The run goes on without us and its id is stored, so a broken call is worth a wait."""
        try:
            return await self._remote.call(method, f"{self._path}{action}", **options)
        except AgentInterrupted as error:
            raise Unreachable(str(error)) from None
        except Refused as error:
            if error.status == 404:
                raise AgentLost("Hermes no longer knows the run") from None
            raise

    def _answer(self, output: str) -> None:
        # A model that has nothing to add after a tool gets its earlier words as its output.
        if output and (self._written or _digest(output) != self._state.get("said")):
            self._reply.rewrite(output)


async def stop_run(remote: Remote, run_id: str) -> None:
    try:
        await remote.call("POST", f"{_path_of(run_id)}/stop")
    except Refused as error:
        if error.status != 404:  # a run that has ended is unknown here
            raise


def _path_of(run_id: str) -> str:
    return f"/runs/{quote(run_id, safe='')}"


def _digest(text: str) -> str:
    return hashlib.sha256(text.strip().encode(errors="replace")).hexdigest()
