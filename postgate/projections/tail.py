"""New events from all chats, as they are committed.

There is no global sequence to follow, and an event's time is taken before its commit. So each
poll looks back over a window, and a position in each recent chat says what has been seen.
"""

from collections.abc import AsyncIterator
from datetime import datetime, timedelta
from typing import Any

from msgspec import Struct
from sqlalchemy import BigInteger, ColumnElement, column, func, select, values

from postgate.domain.text import storable
from postgate.projections import views, wording
from postgate.projections.timeline import Entry, entry_of
from postgate.store.database import Database
from postgate.store.feed import PAGE, decode, select_records
from postgate.store.tables import Id, chats, events

# Far longer than a commit may take before its writer gives up and decides afresh.
OVERLAP = timedelta(minutes=2)


class Happening(Struct, frozen=True):
    channel: str
    chat: str
    entry: Entry


class Tail:
    def __init__(
        self,
        database: Database,
        tenant: str | None,
        *,
        channel: str | None = None,
        chat: str | None = None,
    ) -> None:
        self._database = database
        # Streams with no account belong to no tenant.
        self._place = [] if tenant is None else [chats.c.tenant == tenant, chats.c.account != ""]
        for name, value in (("channel", channel), ("chat", chat)):
            self._place += [chats.c[name] == storable(value)] if value is not None else []
        self._horizon: datetime | None = None
        self._seen: dict[str, int] = {}

    async def poll(self) -> AsyncIterator[Happening]:
        """What has been committed since the last poll. The first only takes its bearings."""
        horizon = await views.now(self._database) - OVERLAP
        recent = select(chats.c.id, chats.c.seq, chats.c.channel, chats.c.chat).where(
            chats.c.at > (self._horizon or horizon), *self._place
        )
        found = {row.id: row for row in await self._database.rows(recent)}
        if self._horizon:
            moved = [row for row in found.values() if row.seq != self._seen.get(row.id)]
            for start in range(0, len(moved), PAGE):
                async for happening in self._read(moved[start : start + PAGE]):
                    yield happening
        self._seen = {id: row.seq for id, row in found.items()}
        self._horizon = horizon

    async def _read(self, moved: list[Any]) -> AsyncIterator[Happening]:
        await self._place_newcomers([row.id for row in moved if row.id not in self._seen])
        behind = {row.id: row for row in moved}
        while behind := {id: row for id, row in behind.items() if self._seen[id] < row.seq}:
            share = max(10 * PAGE // len(behind), 1)
            spans = [
                (id, self._seen[id], min(row.seq, self._seen[id] + share))
                for id, row in behind.items()
            ]
            for id, written in await self._database.rows(_between(spans)):
                if not wording.is_routine((record := decode(written)).event):
                    yield Happening(behind[id].channel, behind[id].chat, entry_of(record))
            self._seen.update((id, upto) for id, _, upto in spans)

    async def _place_newcomers(self, ids: list[str]) -> None:
        """A chat that was outside the window is read from where it enters it."""
        before: ColumnElement[int] = (
            select(events.c.seq)
            .where(events.c.chat_id == chats.c.id, events.c.at <= self._horizon)
            .order_by(events.c.seq.desc())
            .limit(1)
            .scalar_subquery()
        )
        places = select(chats.c.id, func.coalesce(before, 0)).where(chats.c.id.in_(ids))
        self._seen.update(dict(await self._database.rows(places)))


def _between(spans: list[tuple[str, int, int]]) -> Any:
    columns = column("id", Id), column("after", BigInteger), column("upto", BigInteger)
    span = values(*columns, name="span").data(spans)
    within = (events.c.seq > span.c.after) & (events.c.seq <= span.c.upto)
    joined = select_records().join(span, (events.c.chat_id == span.c.id) & within)
    return joined.order_by(events.c.at, events.c.seq)
