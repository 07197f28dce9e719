"""Limits on how much a sender or a tenant may send in."""

import time
from collections import OrderedDict

from postgate.domain import pacing, phrases
from postgate.domain.platform import Pace
from postgate.domain.policy import Limits
from postgate.store import lookups
from postgate.store.database import Database

REMEMBERED = 10_000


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
