"""Keeping a channel's receiving side alive, on exactly one replica."""

import logging
import time
from contextlib import suppress

import anyio

from postgate.domain.commands import MENU
from postgate.domain.errors import Misconfigured, PostgateError, Unreachable
from postgate.domain.platform import CanListCommands
from postgate.gateway.inbox import ChannelInbox
from postgate.outbox.breaker import explain
from postgate.outbox.channel import Channel
from postgate.store import lookups
from postgate.store.database import Database
from postgate.store.membership import Membership
from postgate.tasks import background

log = logging.getLogger(__name__)

CONNECT_S = 90.0
STEADY_S = 30.0  # a connection that has lasted this long wipes out earlier failures


class Retrying:
    """Back-off for a channel that fails, with each cause logged once."""

    def __init__(self, channel: str) -> None:
        self.trouble = ""
        self.hopeless = False
        self.failures = 0
        self._channel = channel

    async def after(self, error: Exception) -> None:
        self.note(error)
        # A platform may lock out a client that keeps presenting bad credentials.
        longest_s = 60.0 if self.hopeless else 4.0
        asked_s = error.wait_s if isinstance(error, Unreachable) else 0.0
        await anyio.sleep(max(asked_s, min(longest_s, 0.125 * 2 ** min(self.failures, 10))))

    def note(self, error: Exception) -> None:
        if (trouble := explain(error)) != self.trouble:
            expected = isinstance(error, PostgateError | TimeoutError)
            log.error(
                "Channel %s: %s", self._channel, trouble, exc_info=None if expected else error
            )
        self.trouble, self.hopeless = trouble, isinstance(error, Misconfigured)
        self.failures += 1

    def recover(self) -> None:
        self.trouble, self.hopeless, self.failures = "", False, 0


class Listener:
    def __init__(
        self,
        channel: Channel,
        inbox: ChannelInbox,
        membership: Membership,
        database: Database,
        retrying: Retrying,
    ) -> None:
        self._channel, self._inbox = channel, inbox
        self._membership, self._database, self._retrying = membership, database, retrying

    async def run(self) -> None:
        membership, lease = self._membership, self._inbox.lease
        try:
            while True:
                membership.want(lease)
                while not membership.holds(lease):
                    await membership.next_beat()
                began = time.monotonic()
                try:
                    await self._listen()
                except Exception as error:
                    if time.monotonic() - began > STEADY_S:
                        self._retrying.failures = 0
                    if self._retrying.failures >= 3 and membership.peers:
                        membership.give_up(lease)  # it may be this replica alone that is cut off
                    await self._retrying.after(error)
        finally:
            membership.give_up(lease)

    async def _listen(self) -> None:
        """Returns when the lease is lost, and raises when receiving has stopped working."""
        inbox, database, account = self._inbox, self._database, self._channel.account
        inbox.cursor = await database.insist(lambda: lookups.read_cursor(database, account))
        self._channel.listening = True
        try:
            async with background() as tasks:
                tasks.start_soon(self._receive)
                tasks.start_soon(self._list_commands)
                connect_by = time.monotonic() + CONNECT_S
                while self._membership.holds(inbox.lease):
                    if time.monotonic() > (inbox.deaf_at or connect_by):
                        raise Unreachable("nothing has been heard from the platform for too long")
                    if inbox.hearing and self._retrying.trouble:
                        log.info("Channel %s is receiving again.", self._channel.name)
                        self._retrying.trouble = ""
                    await self._membership.next_beat()
        finally:
            self._channel.listening = False
            inbox.deaf_at = 0.0

    async def _receive(self) -> None:
        await self._channel.platform.listen(self._inbox)
        raise Unreachable("its receive loop ended")

    async def _list_commands(self) -> None:
        if isinstance(self._channel.platform, CanListCommands) and not self._retrying.failures:
            with suppress(Exception):  # the commands work without a menu
                await self._channel.platform.list_commands(MENU)
