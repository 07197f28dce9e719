"""This process among its replicas: one heartbeat, one epoch, and the leases that hang on it."""

import logging
import os
import socket
import time
from collections.abc import Awaitable, Callable

import anyio
from msgspec import Struct, field
from sqlalchemy import delete

from postgate.domain.chat import ChatRef, chat_ref
from postgate.domain.errors import Unreachable
from postgate.store.log import Log
from postgate.store.signal import Signal
from postgate.store.tables import processes

log = logging.getLogger(__name__)

BEATS_PER_LEASE = 6


class ChannelStatus(Struct, frozen=True):
    account: str = ""
    listening: bool = False
    sending: bool = False
    trouble: str = ""


class Status(Struct, frozen=True):
    """What a process tells its peers and `postgate status`."""

    channels: dict[str, ChannelStatus] = field(default_factory=dict)
    agents: dict[str, str] = field(default_factory=dict)  # name: its trouble, if any
    url: str = ""  # where its HTTP server listens


class Share(Struct, frozen=True):
    """One of several equal parts of a channel's chats."""

    number: int
    of: int


class _Beat(Struct):
    epoch: int
    origin: str | None  # changes with a restart, a fail-over or a restore
    leases: frozenset[str]
    peers: list[Status]  # the oldest first
    elders: int  # how many of them are older than this process
    orphans: list[tuple[str, str, str, str, int]]


class Membership:
    def __init__(self, chat_log: Log, lease_s: float) -> None:
        self.lease_s = lease_s
        self.peers: list[Status] = []
        self.status: Callable[[], Status] = Status
        self.on_orphan: Callable[[ChatRef, int], None] = lambda ref, dead: None
        self.on_new_origin: Callable[[], Awaitable[None]] = anyio.lowlevel.checkpoint
        self._elders = 0
        self._origin: str | None = ""
        self._log = chat_log
        self._wanted: set[str] = set()
        self._held: frozenset[str] = frozenset()
        self._told: Status | None = None
        self._beat_at = self._steady_since = -lease_s
        self._failing = False
        self._hurry = Signal()
        self._beaten = anyio.Event()
        chat_log.on_fenced = self._hurry.set

    @property
    def alive(self) -> bool:
        """Whether no other process can have declared this one dead."""
        return time.monotonic() < self._beat_at + self.lease_s

    @property
    def healthy(self) -> bool:
        return self.alive and not self._failing

    def want(self, lease: str) -> None:
        self._wanted.add(lease)
        self._hurry.set()

    def give_up(self, lease: str) -> None:
        self._wanted.discard(lease)
        self._held -= {lease}
        self._hurry.set()

    def holds(self, lease: str) -> bool:
        return lease in self._held and self.alive

    def share_of(self, channel: str) -> Share:
        """Among the processes that have the channel. They may disagree until their next beats."""
        have = [bool(peer.channels.get(channel, ChannelStatus()).account) for peer in self.peers]
        return Share(number=sum(have[: self._elders]), of=1 + sum(have))

    def announce(self) -> None:
        """Publish a change of status without waiting for the next beat."""
        self._hurry.set()

    async def next_beat(self) -> None:
        with anyio.move_on_after(self.lease_s / BEATS_PER_LEASE * 2):
            await self._beaten.wait()

    async def run(self) -> None:
        while True:
            await self._hurry.wait(self.lease_s / BEATS_PER_LEASE)
            try:
                await self.beat()
            except Unreachable as error:
                self._failing = True
                self._log.database.note_outage(error)
            else:
                self._log.database.note_recovery()

    async def beat(self) -> None:
        began, status = time.monotonic(), self.status()
        if self._failing or began - self._beat_at > self.lease_s / 2:
            self._steady_since = began
        question = {
            "epoch": self._log.epoch,
            "name": f"{socket.gethostname()}:{os.getpid()}",
            "lease_s": self.lease_s,
            "leases": self._wanted,
            "status": None if status == self._told else status,
            # After an outage of the database every lease has run out, though nobody has died.
            "reap": began - self._steady_since >= self.lease_s / 2 - 0.1,
        }
        beat = await self._log.database.call("heartbeat", question, _Beat, self.lease_s / 2)
        if beat.origin != self._origin:
            await self.on_new_origin()
            self._origin = beat.origin
        renewed = beat.epoch == self._log.epoch
        if self._log.epoch and not renewed:
            log.warning("This process was taken for dead, and its work was handed on. Rejoining.")
        self._log.epoch, self._told = beat.epoch, status if renewed else None
        self._beat_at, self._failing = began, False
        self._held, self.peers, self._elders = beat.leases & self._wanted, beat.peers, beat.elders
        for account, chat, channel, tenant, dead in beat.orphans:
            self.on_orphan(chat_ref(account, chat, channel, tenant), dead)
        self._beaten.set()
        self._beaten = anyio.Event()

    async def leave(self) -> None:
        """Hand everything over now, rather than when the lease runs out."""
        await self._log.database.rows(delete(processes).where(processes.c.epoch == self._log.epoch))
