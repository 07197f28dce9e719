"""The outbox worker: take a lane, commit the intent, make the call, record how it ended."""

import logging
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from functools import partial

import anyio
from anyio.abc import TaskGroup
from msgspec.structs import replace

from postgate import log_fields
from postgate.domain import layout, planner, reports
from postgate.domain.agenda import PREVIEW, SEND
from postgate.domain.chat import Chat, ChatRef, channel_ref
from postgate.domain.outcomes import Accepted, NotSent, Result, Throttled, Unknown
from postgate.domain.planner import Call, Render, Typing
from postgate.domain.platform import CanType
from postgate.outbox import calls
from postgate.outbox.channel import Channel
from postgate.outbox.gate import Approach, Gate
from postgate.store.log import Log
from postgate.store.membership import Membership
from postgate.store.slots import Decided, Effect
from postgate.store.wakeups import Queue, Wakeups
from postgate.tasks import Crew

log = logging.getLogger(__name__)

NEARLY_DUE_S = 3.5


class Worker:
    def __init__(
        self,
        chat_log: Log,
        membership: Membership,
        wakeups: Wakeups,
        tasks: TaskGroup,
        mask: Callable[[str], str],
    ) -> None:
        self._log, self._membership, self._wakeups = chat_log, membership, wakeups
        self._clock = chat_log.database.clock
        self._crew, self._mask = Crew(tasks), mask
        self._gates: dict[str, Gate] = {}
        self._owed_until = 0.0
        self._unrecorded = 0  # calls that have ended
        self._stopped = False
        self._rendering = anyio.CapacityLimiter(1)
        chat_log.followers.append(self._follow)
        chat_log.on_commit.append(self._committed)
        wakeups.sources.append(self._queues)

    @property
    def calls(self) -> int:
        return self._unrecorded + sum(gate.calls for gate in self._gates.values())

    async def serve(self, channel: Channel) -> None:
        gate = self._gates[channel.account] = Gate(channel, partial(self._senders, channel))
        with self._log.watch(channel_ref(channel.name), partial(self._stream_changed, gate)):
            await channel.breaker.run(self._wakeups.poll_by)

    async def drain(self, send_for_s: float) -> None:
        """Send what is nearly due, then start nothing more and see every call to its end."""
        with anyio.move_on_after(send_for_s):
            while self.calls or self._clock.now() < self._owed_until:
                await anyio.sleep(0.02)
        self._stopped = True
        while self.calls:
            await anyio.sleep(0.02)

    def _stream_changed(self, gate: Gate, stream: Chat) -> None:
        gate.watch(stream)
        self._wakeups.poll_by()

    def _senders(self, channel: Channel) -> int:
        peers = (peer.channels.values() for peer in self._membership.peers)
        return 1 + sum(
            any(c.sending and c.account == channel.account for c in each) for each in peers
        )

    def _queues(self) -> Iterator[Queue]:
        now = self._clock.now()
        for account, gate in self._gates.items() if not self._stopped else ():
            for name, urgent in ((SEND, True), (PREVIEW, False)):
                room = gate.room(now, urgent=urgent)
                if not room and not gate.shut:
                    self._wakeups.poll_by(gate.ready_at(now, urgent=urgent))
                drained = partial(gate.backlog.__setitem__, urgent, False)
                yield Queue(account, name, room, gate.channel.ref, drained)

    def _committed(self, decided: Decided) -> None:
        for entry in decided.agenda if decided.after.ref.account in self._gates else ():
            if entry.queue == SEND and entry.due_at < decided.after.now + NEARLY_DUE_S:
                self._owed_until = max(self._owed_until, entry.due_at + 0.3)

    def _follow(self, chat: Chat, invited: bool, effects: list[Effect]) -> None:
        gate = self._gates.get(chat.ref.account)
        if gate is None or gate.shut or self._stopped:
            return
        approach = Approach(gate, chat.now, invited=invited)
        epoch, ref, start = self._log.epoch, chat.ref, self._start
        match planner.plan(chat, gate.channel.means, epoch, approach):
            case Call() as call:
                edit = call.attempt.action == "edit"
                gate.enter(chat.now, edit=edit)
                undo = partial(gate.back_out, edit=edit)
                turn = chat.post(call.attempt.post).turn
                effects.append(Effect(partial(start, self._attempt, gate, ref, call, turn), undo))
            case Typing() as typing:
                effects.append(Effect(partial(start, self._type, gate.channel, ref, typing)))
            case Render() as render:
                effects.append(Effect(partial(start, self._render, gate.channel, ref, render)))

    def _start(self, work: Callable[..., Awaitable[None]], *arguments: object) -> None:
        self._crew.start(partial(work, *arguments))

    async def _attempt(self, gate: Gate, ref: ChatRef, call: Call, turn: str | None) -> None:
        channel, attempt = gate.channel, call.attempt
        with log_fields.carrying(turn=turn, post=attempt.post):
            result = await self._call(gate, ref, call)
            self._unrecorded += 1
            try:
                await self._report(
                    channel, ref, result, lambda c, r: reports.report(c, attempt, r, channel.means)
                )
            finally:
                self._unrecorded -= 1

    async def _call(self, gate: Gate, ref: ChatRef, call: Call) -> Result:
        """The gate is left before the outcome is stored, whose commit may begin the next call."""
        try:
            if not (self._membership.alive and call.attempt.owner == self._log.epoch):
                return NotSent("its process had lost its lease")
            result = await calls.make(call, gate.channel.platform, ref, self._log.database)
            gate.channel.breaker.note(worked=not isinstance(result, (NotSent, Unknown)))
            return result
        finally:
            gate.calls -= 1
            if any(gate.backlog.values()):
                self._wakeups.poll_by()

    async def _type(self, channel: Channel, ref: ChatRef, typing: Typing) -> None:
        assert isinstance(channel.platform, CanType)
        result: Result = Unknown("the hint was not answered in time")
        with anyio.move_on_after(planner.TYPING_TIMEOUT_S * 0.75), suppress(Exception):
            result = await channel.platform.typing(typing.to)
        await self._report(
            channel, ref, result, lambda c, r: reports.report_typing(c, r, channel.means)
        )

    async def _render(self, channel: Channel, ref: ChatRef, render: Render) -> None:
        post = render.post
        work = partial(layout.render, post, len(post.revisions), channel.means)
        with suppress(Exception):  # the planner meets the same fault, and logs it
            await anyio.to_thread.run_sync(work, limiter=self._rendering, abandon_on_cancel=True)
            self._log.nudge(ref, invited=True)

    async def _report(
        self, channel: Channel, ref: ChatRef, result: Result, record: Callable[[Chat, Result], None]
    ) -> None:
        if isinstance(result, Throttled):
            log.info(
                "Channel %s, chat %s: flood wait of %g s.", ref.channel, ref.chat, result.wait_s
            )
            if result.scope == "account":
                self._log.submit(
                    channel_ref(channel.name), partial(reports.note_wait, result=result)
                )
        elif not isinstance(result, Accepted):
            result = replace(result, detail=self._mask(result.detail))
        with suppress(Exception):  # the log has said why
            await self._log.change(ref, lambda chat: record(chat, result))
