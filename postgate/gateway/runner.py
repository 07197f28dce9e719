"""Starting runs as soon as their conversation, their agent and the limits allow."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from functools import partial

import anyio
from anyio.abc import TaskGroup
from msgspec.structs import replace

from postgate import log_fields
from postgate.domain import phrases, posting, turns
from postgate.domain.agenda import agent_of_queue, turn_queue
from postgate.domain.chat import Chat
from postgate.domain.policy import Limits
from postgate.domain.turn import Turn
from postgate.domain.turns import Start
from postgate.gateway.agents import Seat
from postgate.gateway.attachments import Attachments
from postgate.gateway.flusher import Flusher
from postgate.gateway.reply import TurnReply
from postgate.gateway.run import Run
from postgate.outbox.channel import Channel
from postgate.store import lookups
from postgate.store.history import History
from postgate.store.log import Log
from postgate.store.membership import Membership
from postgate.store.slots import Effect
from postgate.store.wakeups import Queue, Wakeups

log = logging.getLogger(__name__)

MAX_INVITED = 256
OVER_LIMIT_RECHECK_S = 0.5
QUEUED_NOTICE_S = 600.0
STRAY_QUEUES_S = 30.0
SUSPECTS = ("suspects",)

Tally = tuple[str, ...]  # something whose running turns are counted


class Runner:
    def __init__(
        self,
        chat_log: Log,
        membership: Membership,
        wakeups: Wakeups,
        tasks: TaskGroup,
        mask: Callable[[str], str],
        seats: Mapping[str, Seat],
        tenants: Mapping[str, Limits],
        attachments: Attachments,
    ) -> None:
        self.runs: set[Run] = set()
        self._log, self._membership, self._wakeups = chat_log, membership, wakeups
        self._tasks, self._mask, self._attachments = tasks, mask, attachments
        self._seats, self._tenants = seats, tenants
        self._history = History(chat_log)
        self._channels: dict[str, Channel] = {}
        self._agents: dict[str, set[str]] = {}  # by account: those that its turns may be for
        self._running: Counter[Tally] = Counter()
        self._flusher = Flusher()
        self._stopping = False
        chat_log.followers.append(self._follow)
        wakeups.sources.append(self._queues)

    def serve(self, channel: Channel) -> None:
        settings = channel.settings
        self._channels[channel.account] = channel
        named = (settings.agent, *(route.agent for route in settings.routes))
        self._agents[channel.account] = set(filter(None, named))
        if lease := self._lease(channel):
            self._membership.want(lease)
        self._tasks.start_soon(self._find_stray_queues)
        self._wakeups.poll_by()

    async def run(self) -> None:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._history.run)
            tasks.start_soon(self._flusher.run)
            for seat in self._seats.values():
                tasks.start_soon(seat.breaker.run, self._wakeups.poll_by)
            while True:
                await anyio.sleep(STRAY_QUEUES_S)
                await self._find_stray_queues()

    async def drain(self, grace_s: float) -> None:
        """Start nothing more, let running turns finish, and interrupt those that do not."""
        self._stopping = True
        with anyio.move_on_after(grace_s):
            # With intake stopped, only a peer could bring the decision that a prompt waits for.
            while any(self._membership.peers or not run.reply.asking for run in self.runs):
                await anyio.sleep(0.02)
        for run in self.runs:
            run.hand_over()
        while self.runs:
            await anyio.sleep(0.02)

    async def _find_stray_queues(self) -> None:
        """Turns may wait for an agent that /agent chose, or that the settings no longer have."""
        database = self._log.database
        for account, queue in await database.insist(lambda: lookups.queues_in_use(database)):
            if account in self._agents and (agent := agent_of_queue(queue)) is not None:
                self._agents[account].add(agent)

    def _seat(self, channel: Channel, agent: str) -> Seat:
        seat = self._seats.get(agent)
        usable = seat and seat.settings.tenant == channel.settings.tenant
        return seat if seat and usable else self._seats[channel.settings.agent or ""]

    def _limits(self, channel: Channel) -> tuple[int | None, int | None]:
        tenant = self._tenants.get(channel.settings.tenant)
        return (
            tenant.concurrent_turns if tenant else None,
            channel.settings.sender_limits.concurrent_turns,
        )

    def _lease(self, channel: Channel) -> str | None:
        """Turns under a concurrency limit all run on one replica, which can count them exactly."""
        return f"turns {channel.settings.tenant}" if any(self._limits(channel)) else None

    def _serves(self, channel: Channel) -> bool:
        lease = self._lease(channel)
        return not self._stopping and (lease is None or self._membership.holds(lease))

    def _queues(self) -> Iterator[Queue]:
        for account, channel in self._channels.items():
            if not self._serves(channel):
                continue
            limit, _ = self._limits(channel)
            room = limit - self._running[(channel.settings.tenant,)] if limit else MAX_INVITED
            for agent in self._agents[account]:
                seat = self._seat(channel, agent)
                free, drained = min(room, seat.room), partial(setattr, seat, "backlog", False)
                yield Queue(account, turn_queue(agent, stalled=False), free, channel.ref, drained)
                if not seat.breaker.open:
                    yield Queue(account, turn_queue(agent, stalled=True), free, channel.ref)

    def _follow(self, chat: Chat, invited: bool, effects: list[Effect]) -> None:
        channel = self._channels.get(chat.ref.account)
        if channel is None:
            return
        for turn in turns.cut_short(chat):
            effects.append(Effect(partial(self._call_off, self._seat(channel, turn.agent), turn)))
        for thread in list(chat.head.threads):
            if start := turns.next_start(chat, thread):
                self._agents[channel.account].add(start.message.agent)
                if start.due_at <= chat.now and self._serves(channel):
                    self._consider(chat, thread, channel, start, invited, effects)

    def _call_off(self, seat: Seat, turn: Turn) -> None:
        """Between runs, and when its process has died, nothing else would tell a turn's agent."""
        if not any(run.stops_its_work and run.reply.turn.id == turn.id for run in self.runs):
            self._tasks.start_soon(seat.call_off, turn)

    def _consider(
        self,
        chat: Chat,
        thread: str,
        channel: Channel,
        start: Start,
        invited: bool,
        effects: list[Effect],
    ) -> None:
        seat = self._seat(channel, start.message.agent)
        if start.stalled and seat.breaker.open:
            return
        by_tenant, by_sender = self._limits(channel)
        tenant: Tally = (channel.settings.tenant,)
        # A turn that may be what kills the process gets its last run alone, so that the turns
        # which merely died beside it are not set aside with it.
        limits = {tenant: by_tenant, (channel.account, start.message.sender): by_sender}
        limits[SUSPECTS] = 1 if start.suspect else None
        met = [tally for tally, limit in limits.items() if limit and self._running[tally] >= limit]
        if met and met != [SUSPECTS]:
            posting.tell_once(chat, thread, "queued", phrases.QUEUED, QUEUED_NOTICE_S)
        if met and tenant not in met:
            chat.lane = replace(chat.lane, turn_after=chat.now + OVER_LIMIT_RECHECK_S)
        seat.backlog |= seat.room <= 0
        if met or seat.room <= 0 or (seat.backlog and not invited):
            return
        conversation = chat.conversation(thread)
        turn = turns.start(chat, thread, channel.means, self._log.epoch)
        reply = TurnReply(
            self._log, chat.ref, turn, channel, seat, self._attachments, self._flusher.add
        )
        services = (self._log, self._history, self._attachments, self._mask)
        run = Run(*services, channel, seat, chat.ref, conversation, reply)
        tallies = [tally for tally, limit in limits.items() if limit]
        seat.running += 1
        self._running.update(tallies)
        self.runs.add(run)
        begin = partial(self._tasks.start_soon, self._run, run, tallies)
        effects.append(Effect(begin, partial(self._forget, run, tallies)))

    async def _run(self, run: Run, tallies: list[Tally]) -> None:
        try:
            with log_fields.carrying(turn=run.reply.turn.id):
                await run.run()
        except Exception:
            # Its last commit was refused. The turn must end all the same, or the chat is stuck.
            log.exception("The turn could not be recorded.", extra={"turn": run.reply.turn.id})
            run.abandon()
        finally:
            self._forget(run, tallies)
            if tallies or run.seat.backlog:
                self._wakeups.poll_by()

    def _forget(self, run: Run, tallies: list[Tally]) -> None:
        self.runs.discard(run)
        self._flusher.remove(run.reply)
        run.seat.running -= 1
        if tallies:
            self._running -= Counter(tallies)
