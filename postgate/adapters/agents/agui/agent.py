"""A turn is one AG-UI run, and one more after each pause for the person."""

import uuid
from collections.abc import Sequence
from typing import Any, ClassVar, Literal

import msgspec

from postgate.adapters.agents.agui import langgraph
from postgate.adapters.agents.agui.interrupts import Interrupt, Interview, Unanswered
from postgate.adapters.agents.agui.run import Run
from postgate.adapters.agents.agui.thread import Thread, as_json
from postgate.adapters.agents.remote import (
    CHECK_TIMEOUT_S,
    Refused,
    Remote,
    RemoteSettings,
    checking,
)
from postgate.domain.agent import AgentFailed, AgentInterrupted, AgentLost, Json, Reply, Request
from postgate.domain.errors import Unreachable
from postgate.domain.policy import AgentSettings


class Pause(msgspec.Struct):
    """The checkpoint of a turn whose last run ended with interrupts."""

    thread: Thread
    interrupts: list[Interrupt]
    number: int = 1
    answers_sent: bool = False


class AGUI:
    Settings: ClassVar[type[AgentSettings]] = RemoteSettings
    rerun: Literal["never"] = "never"

    def __init__(self, settings: RemoteSettings) -> None:
        self._settings = settings
        self._remote = Remote(settings)

    async def check(self) -> str:
        # The protocol has one request, and it starts a run. This one only finds the route.
        with checking():
            try:
                async with self._remote.open("OPTIONS", timeout_s=CHECK_TIMEOUT_S):
                    pass
            except Refused as refusal:
                if refusal.status != 405:
                    raise
        return f"AG-UI endpoint at {self._remote.address}"

    async def run(self, request: Request, reply: Reply) -> None:
        pause: Pause | None
        if request.checkpoint:
            pause = msgspec.convert(request.checkpoint, Pause)
        else:
            pause = await self._run(Thread.continued_by(request), request, reply)
        while pause:
            pause = await self._resume(pause, request, reply)

    async def aclose(self) -> None:
        await self._remote.aclose()

    async def _resume(self, pause: Pause, request: Request, reply: Reply) -> Pause | None:
        # The protocol calls a repeated resume safe, but a stateless server runs the tool again.
        if pause.answers_sent and not self._settings.rerun:
            raise AgentLost("the run broke off after the person's answer was passed on")
        # Open interrupts block a thread, so if this turn ends here the next one needs a new thread.
        await reply.remember({key: value for key, value in request.session.items() if key != "id"})
        answers = await self._answers(pause, reply)
        if answers is None:
            reply.stay_silent()
            return None
        waiting = as_json(pause)
        await reply.checkpoint({**waiting, "answers_sent": True})
        try:
            return await self._run(pause.thread, request, reply, answers, pause.number)
        except Unreachable:
            await reply.checkpoint(waiting)
            raise

    async def _answers(self, pause: Pause, reply: Reply) -> list[Json] | None:
        """One entry for each interrupt, or None if the run must stay as it is."""
        from_graph = any(map(langgraph.is_graphs, pause.interrupts))
        if from_graph and len(pause.interrupts) > 1:
            raise AgentFailed("LangGraph cannot be given answers to several interrupts at once")
        answers: list[Json] = []
        for interrupt in pause.interrupts:
            key = f"{pause.number}/{interrupt.id}"
            interview = Interview(interrupt, reply, key, self._settings.prompt_timeout_s)
            try:
                asking = (
                    langgraph.payload(interrupt, interview) if from_graph else interview.payload()
                )
                answer = {"status": "resolved", "payload": await asking}
            except Unanswered:
                if from_graph:
                    return None
                answer = {"status": "cancelled"}
            answers.append({"interruptId": interrupt.id, **answer})
        return answers if all(each.seconds_left > 0 for each in pause.interrupts) else None

    async def _run(
        self,
        thread: Thread,
        request: Request,
        reply: Reply,
        answers: Sequence[Json] = (),
        pauses: int = 0,
    ) -> Pause | None:
        run = Run(thread, reply, self._settings.max_output_chars)
        await self._read(_run_input(thread, request, answers), run)
        if run.interrupts:
            pause = Pause(thread, run.interrupts, pauses + 1)
            await reply.checkpoint(as_json(pause))
            return pause
        await reply.remember(thread.session(self._settings.history_chars))
        return None

    async def _read(self, run_input: Json, run: Run) -> None:
        """Leaving early closes the connection, which is the protocol's only way to stop a run."""
        accept = {"accept": "text/event-stream"}
        async with self._remote.stream("POST", json=run_input, headers=accept) as events:
            async for item in events:
                event = item.json()
                if event.get("type") == "RUN_ERROR":
                    raise AgentFailed(f"the run failed: {self._remote.cause(event)}")
                run.take(event)
                if run.finished:
                    return
        raise AgentInterrupted("the stream ended before the run finished")


def _run_input(thread: Thread, request: Request, answers: Sequence[Json]) -> Json:
    run_input: dict[str, Any] = {
        "protocolVersion": "1.0",
        "threadId": thread.id,
        "runId": str(uuid.uuid4()),
        "messages": thread.outgoing(request),
        "state": {} if thread.state is None else thread.state,
        # Optional since 1.0, but earlier servers insist on these three.
        "tools": [],
        "context": [],
        "forwardedProps": {},
    }
    if answers:
        run_input["resume"] = answers
    return run_input
