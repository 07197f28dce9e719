"""One process's share of the work: its channels side by side, its health and its shutdown."""

import logging
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import anyio
from anyio.abc import TaskGroup

from postgate.domain import events as e
from postgate.domain import reports, turns
from postgate.domain.chat import GATEWAY, Chat, ChatRef
from postgate.domain.errors import Misconfigured, Unreachable
from postgate.domain.policy import Limits
from postgate.domain.requests import CALLBACK
from postgate.gateway.agents import Seat
from postgate.gateway.attachments import Attachments
from postgate.gateway.client import Client
from postgate.gateway.facts import Observer, observe
from postgate.gateway.inbox import ChannelInbox
from postgate.gateway.limits import TenantLimits
from postgate.gateway.listener import Listener, Retrying
from postgate.gateway.mover import Mover
from postgate.gateway.restores import Restores
from postgate.gateway.runner import Runner
from postgate.gateway.shutdown import shutdown_context
from postgate.outbox.breaker import explain
from postgate.outbox.channel import Channel
from postgate.outbox.worker import Worker
from postgate.store.log import Log
from postgate.store.membership import ChannelStatus, Membership, Status
from postgate.store.purging import forget_what_is_erased
from postgate.store.requests import record_channels
from postgate.store.wakeups import Wakeups, hint

log = logging.getLogger(__name__)

IDENTIFY_TIMEOUT_S = 20.0
# After the grace period: for agents to stop, for last messages to go, for calls to end.
INTERRUPT_S, LAST_MESSAGES_S, WIND_DOWN_S = 4.5, 4.0, 8.0


class Gateway:
    def __init__(
        self,
        chat_log: Log,
        tasks: TaskGroup,
        *,
        channels: Mapping[str, Channel],
        session_channels: Mapping[str, Channel],
        seats: Mapping[str, Seat],
        tenants: Mapping[str, Limits],
        attachments: Attachments,
        mask: Callable[[str], str],
        lease_s: float,
        intake: bool,
        worker: bool,
    ) -> None:
        self.log, self.channels, self.seats = chat_log, channels, seats
        # By tenant. They have nothing to listen to, and no bearing on health.
        self.session_channels = session_channels
        self.inboxes: dict[str, ChannelInbox] = {}  # of the channels that are taking messages
        self.stopping = False
        self.observers: list[Observer] = []
        chat_log.shared = len({channel.settings.tenant for channel in channels.values()}) > 1
        chat_log.on_commit.append(partial(observe, self.observers))
        self.membership = Membership(chat_log, lease_s)
        self.wakeups = Wakeups(chat_log, lambda: bool(self.membership.peers))
        shared = (chat_log, self.membership, self.wakeups, tasks, mask)
        # In this order, so that what the runner decides can go out with the same commit.
        self.runner = Runner(*shared, seats, tenants, attachments) if intake else None
        self.worker, self._is_worker = Worker(*shared), worker
        self.mover = Mover(chat_log, self.membership, channels, tasks)
        self.client = Client(chat_log.database, self.mover.send_all)
        self.wakeups.on_hint.append(self.mover.wake)
        self.wakeups.on_requests = self.mover.remind
        self._tasks, self._mask = tasks, mask
        self._limits = {
            name: TenantLimits(name, tenants.get(name, Limits()))
            for name in {channel.settings.tenant for channel in channels.values()}
            | set(session_channels)
        }
        self._retrying = {name: Retrying(name) for name in channels}
        self._listening: list[anyio.CancelScope] = []
        self._heartbeat = anyio.CancelScope()
        self.membership.status = self.status
        self.membership.on_orphan = self._take_over
        self.membership.on_new_origin = Restores(chat_log).check

    async def start(self) -> None:
        await self.membership.on_new_origin()  # first, since a recovery ends every epoch
        await self.membership.beat()
        await record_channels(self.log.database, {n: c.settings for n, c in self.channels.items()})
        sending = (self.mover.run, self.client.run)
        for service in (self.log.run, self._beat, self.wakeups.run, *sending):
            self._tasks.start_soon(service)
        self._tasks.start_soon(forget_what_is_erased, self.log)
        if self.runner:
            self._tasks.start_soon(self.runner.run)
            for seat in self.seats.values():
                self._tasks.start_soon(self._check_agent, seat)
        for channel in self.channels.values():
            self._tasks.start_soon(self._supervise, channel)
        for channel in self.session_channels.values():
            await channel.identify()
            self._serve(channel)

    async def first_contact(self) -> None:
        """Wait until each channel has been tried once. Raise if none can ever work."""
        states = self._retrying
        while not all(c.account or states[c.name].trouble for c in self.channels.values()):
            await anyio.sleep(0.01)
        states = {name: each for name, each in states.items() if not name.startswith(CALLBACK)}
        if states and all(each.hopeless for each in states.values()):
            raise Misconfigured("\n".join(f"Channel {n}: {s.trouble}" for n, s in states.items()))

    def status(self) -> Status:
        channels = {
            name: ChannelStatus(
                channel.account,
                listening=name in self.inboxes and self.inboxes[name].hearing,
                sending=self._sends(channel) and not channel.breaker.trouble,
                trouble=self._mask(self._retrying[name].trouble or channel.breaker.trouble),
            )
            for name, channel in self.channels.items()
        }
        seats = self.seats if self.runner else {}
        return Status(channels, {name: self._mask(s.breaker.trouble) for name, s in seats.items()})

    def problems(self, *, channels: bool = True) -> list[str]:
        """Why this process is not ready. Running but deaf is not ready.

        Without `channels`, it is enough that each has been tried once.
        """
        if self.stopping:
            return ["shutting down"]
        problems = [] if self.membership.healthy else ["the database does not answer"]
        peers = (each for peer in self.membership.peers for each in peer.channels.values())
        heard = {each.account for each in peers if each.listening}
        for name, each in self.status().channels.items():
            if not channels and (each.account or each.trouble):
                continue
            if not each.account or (self.runner and not (each.listening or each.account in heard)):
                problems.append(f"channel {name}: {each.trouble or 'not receiving yet'}")
        return problems

    def announce_shutdown(self, signal: str) -> None:
        context: dict[str, Any] = shutdown_context(signal, self._mask)
        context["turns"] = len(self.runner.runs) if self.runner else 0
        context["calls"] = self.worker.calls
        log.info("Shutdown context: %s", " ".join(f"{k}={v}" for k, v in context.items()))
        self.log.submit(GATEWAY, lambda stream: stream.record(e.ShutdownBegan(context)))

    async def shut_down(self, grace_s: float) -> None:
        """Whatever is unfinished when time runs out is recovered like a crash."""
        self.stopping = self.mover.stopped = True
        for scope in self._listening:
            scope.cancel()
        with anyio.move_on_after(grace_s + WIND_DOWN_S):
            if self.runner:
                with anyio.move_on_after(grace_s + INTERRUPT_S):
                    await self.runner.drain(grace_s)
            await self.worker.drain(LAST_MESSAGES_S)
        with anyio.move_on_after(1.0), suppress(Unreachable):
            await self.log.change(GATEWAY, lambda stream: None)  # behind the shutdown's own event
            self._heartbeat.cancel()
            await self.membership.leave()
            await hint(self.log.database)

    async def _beat(self) -> None:
        with self._heartbeat:
            await self.membership.run()

    def _take_over(self, ref: ChatRef, dead: int) -> None:
        def decide(chat: Chat) -> None:
            reports.take_over_lane(chat, dead)
            turns.take_over_turns(chat, dead)

        self.log.submit(ref, decide)

    async def _check_agent(self, seat: Seat) -> None:
        """A wrong address is named at the start, not at the first message."""
        try:
            with anyio.fail_after(IDENTIFY_TIMEOUT_S):
                log.info("Agent %s: %s", seat.name, await seat.agent.check())
        except Unreachable:
            seat.breaker.note(worked=False)
        except Exception as error:
            log.error("Agent %s: %s", seat.name, explain(error))

    async def _supervise(self, channel: Channel) -> None:
        retrying = self._retrying[channel.name]
        while not channel.account:
            try:
                await self._identify(channel)
            except Exception as error:
                channel.account = ""
                await retrying.after(error)
        retrying.recover()
        self.membership.announce()
        self.mover.serve(channel)
        if inbox := self._serve(channel):
            with anyio.CancelScope() as scope:
                self._listening.append(scope)
                await Listener(channel, inbox, self.membership, self.log.database, retrying).run()

    async def _identify(self, channel: Channel) -> None:
        with anyio.fail_after(IDENTIFY_TIMEOUT_S):
            name = await channel.identify()
        for other in self.channels.values():
            if other is not channel and other.account == channel.account:
                raise Misconfigured(f"it is the same account as channel {other.name}")
        log.info("Channel %s: %s", channel.name, name)

    def _sends(self, channel: Channel) -> bool:
        """Where only the listener can send, it does so even in a process that is no worker."""
        must = channel.means.abilities.sends_while_listening
        return bool(channel.account) and (self.runner is not None if must else self._is_worker)

    def _serve(self, channel: Channel) -> ChannelInbox | None:
        """Returns its inbox, if this process takes messages."""
        if self._sends(channel):
            self._tasks.start_soon(self.worker.serve, channel)
        if not self.runner or self.stopping:
            return None
        self.runner.serve(channel)
        tenant = channel.settings.tenant
        agents = tuple(name for name, seat in self.seats.items() if seat.settings.tenant == tenant)
        inbox = self.inboxes[channel.name] = ChannelInbox(
            channel, self.log, self._tasks, agents, self._limits[tenant], self.membership.announce
        )
        return inbox
