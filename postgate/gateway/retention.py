"""Removing what has been finished for longer than its tenant keeps it."""

import logging
from collections.abc import Callable, Mapping
from datetime import timedelta
from uuid import UUID

import anyio
from sqlalchemy import func, select

from postgate.projections import views
from postgate.store import pruning
from postgate.store.database import Database, describe
from postgate.store.membership import Membership
from postgate.store.pruning import Removed
from postgate.store.tables import chats

log = logging.getLogger(__name__)

LEASE = "retention"
EVERY_S = 3600.0
CHATS_AT_ONCE = 500


class Retention:
    def __init__(self, days: float | None, by_tenant: Mapping[str, float | None]) -> None:
        self._days, self._by_tenant = days, by_tenant

    def __bool__(self) -> bool:
        return bool(self._days or any(self._by_tenant.values()))

    async def run(self, database: Database, membership: Membership) -> None:
        """On the one replica that holds the lease."""
        membership.want(LEASE)
        while True:
            while not membership.holds(LEASE):
                await membership.next_beat()
            try:
                removed = await self.apply(database, may_go_on=lambda: membership.holds(LEASE))
            except Exception as error:
                log.error("Retention stopped, and will be tried again: %s", describe(error))
            else:
                if removed.events:
                    log.info("Retention removed %d turns, %d posts.", removed.turns, removed.posts)
            if membership.holds(LEASE):
                await anyio.sleep(EVERY_S)

    async def apply(
        self,
        database: Database,
        progress: Callable[[int, int], None] = lambda done, total: None,
        may_go_on: Callable[[], bool] = lambda: True,
    ) -> Removed:
        """One pass over all chats, which `progress` counts."""
        now, removed, done, first = await views.now(database), Removed(), 0, UUID(int=0)
        [(total,)] = await database.rows(select(func.count()).where(chats.c.account != ""))
        while page := await pruning.chats_from(database, str(first), CHATS_AT_ONCE):
            for id, tenant, oldest in page:
                if not may_go_on():
                    return removed
                days = self._by_tenant.get(tenant) or self._days
                if days and oldest and oldest < (cutoff := now - timedelta(days)):
                    await pruning.prune(database, str(id), cutoff, removed)
                done += 1
                progress(done, max(done, total))
            first = UUID(int=UUID(str(page[-1].id)).int + 1)
        return removed
