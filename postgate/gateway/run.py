"""One run of an agent on a turn, from reading the request to recording how it ended."""

import logging
from collections.abc import Callable
from dataclasses import dataclass

from postgate.domain import phrases, turns
from postgate.domain.agent import AgentInterrupted, AgentLost, BadGateway, Request
from postgate.domain.chat import Chat, ChatRef
from postgate.domain.conversation import Conversation
from postgate.domain.draft import Draft
from postgate.domain.errors import PostgateError, Unreachable
from postgate.domain.events import Break
from postgate.domain.ids import digest
from postgate.gateway.agents import Seat
from postgate.gateway.attachments import Attachments
from postgate.gateway.reply import TurnReply
from postgate.outbox.breaker import explain
from postgate.outbox.channel import Channel
from postgate.store.history import History
from postgate.store.log import Log
from postgate.tasks import first_error

log = logging.getLogger(__name__)

Ending = Callable[[Chat], None]


@dataclass(eq=False)
class Run:
    chat_log: Log
    history: History
    attachments: Attachments
    mask: Callable[[str], str]
    channel: Channel
    seat: Seat
    ref: ChatRef
    conversation: Conversation
    reply: TurnReply
    called: bool = False  # the request may have left
    stops_its_work: bool = False  # the adapter has heard of the turn's end, or is there to hear it

    def hand_over(self) -> None:
        self.reply.handing_over = True
        self.reply.scope.cancel()

    def abandon(self) -> None:
        self.reply.draft = Draft()
        self.reply.commit(self._failing("its output could not be stored"))

    async def run(self) -> None:
        reply = self.reply
        with self.chat_log.watch(self.ref, reply.watch):
            ending = await self._work()
            if not reply.superseded:
                await reply.commit(ending, preview=True).result()

    async def _work(self) -> Ending:
        reply, seat = self.reply, self.seat
        try:
            with reply.scope:
                ending = await self._call_agent()
                if not reply.flooded:
                    return ending
        except Exception as error:
            return await self._after(first_error(error))
        if reply.superseded:
            return lambda chat: None
        if reply.flooded:
            return self._failing(f"it wrote more than {seat.settings.max_output_chars} characters")
        if reply.handing_over:
            return await self._interrupting("shutdown", "the gateway was shut down")
        return self._failing(f"no answer within {seat.settings.timeout_s:g} s", phrases.TIMED_OUT)

    async def _call_agent(self) -> Ending:
        reply, seat, means = self.reply, self.seat, self.channel.means
        turn, database = reply.turn, self.chat_log.database
        if turn.last_break:
            may_rerun = await seat.may_rerun(database)
            if found := turns.obstacle(turn, database.clock.now(), means, may_rerun=may_rerun):
                return self._failing(*found)
        budget = seat.settings.history_chars
        asked, history = await self.history.of(self.ref.id, turn, self.conversation, budget)
        messages, complaints = await self.attachments.gather(self.channel, self.ref, asked)
        if not messages:
            return self._failing(
                "its messages could not be read", "\n".join(complaints) or phrases.FAILED
            )
        if complaints and turn.runs == 1:
            await reply.tell("\n".join(complaints))
        route, routes = turn.messages[0].route, means.settings.routes
        routed = routes[route].instructions if route is not None and route < len(routes) else ""
        request = Request(
            id=turn.id,
            conversation=digest(self.ref.id, turn.thread, self.conversation.since, length=32),
            channel=self.channel.name,
            chat=self.ref.chat,
            thread=turn.thread,
            messages=messages,
            history=history,
            instructions="\n\n".join(filter(None, (seat.settings.instructions, routed))),
            session=self.conversation.sessions.get(seat.name) or {},
            checkpoint=turn.checkpoint,
        )
        self.called = self.stops_its_work = True
        try:
            await seat.agent.run(request, reply)
        finally:
            self.stops_its_work = reply.stopped
        seat.breaker.note(worked=True)
        if not reply.flooded:
            reply.draft.close()
        return lambda chat: turns.finish(chat, turn.id, means, silent=reply.draft.silent)

    async def _after(self, error: BaseException) -> Ending:
        id, cause = self.reply.turn.id, self.mask(explain(error))
        if isinstance(error, BadGateway) and await self._may_start_over():
            error = Unreachable(cause)
        if isinstance(error, Unreachable):
            self.seat.breaker.note(worked=False)
            return lambda chat: turns.release(chat, id, "unreachable", cause, error.wait_s)
        if isinstance(error, AgentLost):
            if await self._may_start_over():
                return lambda chat: turns.start_over(chat, id, cause)
            return self._failing(f"interrupted, and not run again: {cause}", phrases.INTERRUPTED)
        if isinstance(error, AgentInterrupted):
            return await self._interrupting("broke", cause)
        if not isinstance(error, PostgateError):
            log.error("Agent %s raised in turn %s", self.seat.name, id, exc_info=error)
        return self._failing(cause)

    async def _may_start_over(self) -> bool:
        """An approval proves that there are tools, whether or not a step was reported."""
        approving = any(prompt.kind == "approval" for prompt in self.reply.turn.prompts)
        return not approving and await self.seat.may_rerun(self.chat_log.database)

    async def _interrupting(self, why: Break, cause: str) -> Ending:
        id, means = self.reply.turn.id, self.channel.means
        log.warning("Turn %s was interrupted: %s", id, cause, extra={"turn": id})
        if not self.called:
            return lambda chat: turns.release(chat, id, "unstarted", cause)
        may_rerun = await self.seat.may_rerun(self.chat_log.database)
        return lambda chat: turns.interrupt(chat, id, why, cause, means, may_rerun=may_rerun)

    def _failing(self, cause: str, text: str = phrases.FAILED) -> Ending:
        id, means = self.reply.turn.id, self.channel.means
        log.warning("Turn %s failed: %s", id, cause, extra={"turn": id})
        return lambda chat: turns.fail(chat, id, means, cause, text)
