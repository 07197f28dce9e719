"""Limits on how much a sender or a tenant may send in."""

import time
from collections import OrderedDict
from collections.abc import Collection

from postgate.domain import pacing, phrases
from postgate.domain.platform import Pace
from postgate.domain.policy import Limits
from postgate.store import lookups
from postgate.store.database import Database

REMEMBERED = 10_000

MessageKey = tuple[str, str]  # the ids of its chat and of itself


class Rate:
    """At most so many a minute for each name, counted in this process."""

    def __init__(self, per_minute: int | None) -> None:
        self._pace = per_minute and Pace(60 / per_minute, per_minute)
        self._whole_at: OrderedDict[str, float] = OrderedDict()

    def admits(self, name: str) -> bool:
        if not self._pace:
            return True
        now, whole_at = time.monotonic(), self._whole_at.get(name, 0.0)
        if now < pacing.ready_at(self._pace, whole_at, urgent=True):
            return False
        self._whole_at[name] = pacing.spend(self._pace, whole_at, now)
        self._whole_at.move_to_end(name)
        if len(self._whole_at) > REMEMBERED:
            self._whole_at.popitem(last=False)
        return True


class TenantLimits:
    def __init__(self, name: str, limits: Limits) -> None:
        self.apply = bool(limits.messages_per_minute or limits.waiting_messages)
        self._name = name
        self._rate = Rate(limits.messages_per_minute)
        self._most_waiting = limits.waiting_messages
        self._waiting = 0

    async def refresh(self, database: Database) -> None:
        if self._most_waiting:
            self._waiting = await database.insist(
                lambda: lookups.waiting_messages(database, self._name)
            )

    def refusal(self) -> str:
        """Count one more message, or say why it cannot be taken."""
        if self._most_waiting and self._waiting >= self._most_waiting:
            return phrases.TOO_MANY_WAITING
        if not self._rate.admits(self._name):
            return phrases.TOO_FAST
        self._waiting += 1
        return ""


class Admission:
    """A channel's limits, which count a message once however often it is delivered."""

    def __init__(self, sender: Limits, tenant: TenantLimits) -> None:
        self._apply = tenant.apply or bool(sender.messages_per_minute)
        self._sender_rate, self._tenant = Rate(sender.messages_per_minute), tenant
        self._stored: set[MessageKey] = set()
        self._admitted: OrderedDict[MessageKey, None] = OrderedDict()  # and perhaps not stored yet

    async def prepare(self, database: Database, batch: Collection[MessageKey]) -> None:
        if self._apply and batch:
            stored = await database.insist(lambda: lookups.stored_messages(database, batch))
            self._stored = {(chat, id) for chat, id in stored}
            await self._tenant.refresh(database)

    def refusal(self, message: MessageKey, sender: str) -> str:
        if not self._apply or message in self._stored or message in self._admitted:
            return ""
        if not self._sender_rate.admits(sender):
            return phrases.TOO_FAST
        if refusal := self._tenant.refusal():
            return refusal
        self._admitted[message] = None
        if len(self._admitted) > REMEMBERED:
            self._admitted.popitem(last=False)
        return ""
