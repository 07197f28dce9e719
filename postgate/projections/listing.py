"""Posts and turns, newest first, a page at a time."""

from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from typing import Any, Generic, TypeVar

from msgspec import Struct
from msgspec.structs import replace
from sqlalchemy import ColumnElement, TableClause, and_, func, or_, select, true

from postgate.domain.text import storable
from postgate.projections import filters, views
from postgate.projections.filters import Filter
from postgate.projections.views import AttemptInfo, BadQuery, NotFound, PostInfo, TurnInfo
from postgate.store.database import Database
from postgate.store.tables import contents, post_states, turn_states

Row = TypeVar("Row", PostInfo, TurnInfo)

PAGE, MAX_PAGE = 50, 1000
SEARCHED = 200  # rows read for one page, if the filter asks what no index can find
_CURSOR_TIME = "%Y%m%dT%H%M%S.%fZ"


class Page(Struct, Generic[Row], frozen=True):
    """`next` goes on from here. Where no index helps, even an empty page may have one."""

    items: list[Row]
    next: str | None


@dataclass(frozen=True)
class Listing(Generic[Row]):
    row: type[Row]
    view: TableClause
    time: ColumnElement[datetime]
    text: ColumnElement[str]
    conditions: Callable[[str | None, Filter], list[ColumnElement[bool]]]
    sift: Callable[[Filter], filters.Sifting]

    async def page(
        self,
        database: Database,
        tenant: str | None,
        where: Filter,
        *,
        after: str | None = None,
        limit: int = PAGE,
        oldest_first: bool = False,
    ) -> Page[Row]:
        if not 1 <= limit <= MAX_PAGE:
            raise BadQuery(f"A page holds 1 to {MAX_PAGE} rows.")
        order = [each if oldest_first else each.desc() for each in (self.time, self.view.c.id)]
        where, tests = self.sift(where)
        read, matches = max(limit, SEARCHED) if tests else limit, and_(true(), *tests)
        query = select(self.time, matches, *self._columns()).where(*self.conditions(tenant, where))
        if after:
            query = query.where(self._beyond(after, oldest_first))
        rows = await database.rows(query.order_by(*order).limit(read + 1))
        items: list[Row] = []
        for count, (at, matched, *fields) in enumerate(rows[:read], 1):
            if matched:
                items.append(self.row(*fields))
            if count < len(rows) and (len(items) == limit or count == read):
                return Page(items, f"{at.astimezone(UTC):{_CURSOR_TIME}}-{fields[0]}")
        return Page(items, None)

    async def pages(
        self,
        database: Database,
        tenant: str | None,
        where: Filter,
        *,
        size: int = MAX_PAGE,
        oldest_first: bool = False,
    ) -> AsyncIterator[list[Row]]:
        """All that match. No transaction stays open while the reader takes its time."""
        after = None
        while True:
            page = await self.page(
                database, tenant, where, after=after, limit=size, oldest_first=oldest_first
            )
            yield page.items
            if not (after := page.next):
                return

    async def get(self, database: Database, tenant: str | None, id: str) -> Row:
        """By its whole id. `finding.resolve` takes what people type."""
        if found := await self.having(database, tenant, self.view.c.id == storable(id)):
            return found[0]
        raise NotFound(f"Nothing has the id {id[:80]!r}.")

    async def having(
        self, database: Database, tenant: str | None, condition: ColumnElement[bool]
    ) -> list[Row]:
        query = select(*self._columns()).where(views.of_tenant(self.view, tenant), condition)
        return [self.row(*row) for row in await database.rows(query.order_by(self.time))]

    def _columns(self) -> list[ColumnElement[Any]]:
        excerpt = func.left(func.coalesce(self.text, ""), views.EXCERPT_CHARS)
        return [*(each for each in self.view.c if not each.name.startswith("stored_")), excerpt]

    def _beyond(self, cursor: str, oldest_first: bool) -> ColumnElement[bool]:
        written, _, last = storable(cursor).partition("-")
        try:
            at = datetime.strptime(written, _CURSOR_TIME).replace(tzinfo=UTC)
        except ValueError:
            raise BadQuery("That is not the `next` of an earlier page.") from None
        if oldest_first:
            return (self.time >= at) & or_(self.time > at, self.view.c.id > last)
        return (self.time <= at) & or_(self.time < at, self.view.c.id < last)


class _Turns(Listing[TurnInfo]):
    async def page(
        self,
        database: Database,
        tenant: str | None,
        where: Filter,
        *,
        after: str | None = None,
        limit: int = PAGE,
        oldest_first: bool = False,
    ) -> Page[TurnInfo]:
        """Turns that are found by their posts must all be sorted, so the latest are tried first."""
        read = partial(
            super().page, database, tenant, after=after, limit=limit, oldest_first=oldest_first
        )
        if (few := filters.undelivered_posts(where)) and not (after or oldest_first):
            at = post_states.c.opened_at
            far_enough = select(at).where(*few).order_by(at.desc()).offset(4 * PAGE).limit(1)
            for (since,) in await database.rows(far_enough):
                if (page := await read(replace(where, since=since))).next:
                    return page
        return await read(where)


posts = Listing(
    PostInfo,
    views.posts,
    views.posts.c.opened_at,
    func.postgate.text_of(views.posts.c.chat_id, views.posts.c.id),
    filters.post_conditions,
    filters.sift_posts,
)
turns = _Turns(
    TurnInfo,
    views.turns,
    views.turns.c.started_at,
    select(contents.c.body["text"].astext)
    .where(
        turn_states.c.id == views.turns.c.id,
        contents.c.chat_id == turn_states.c.chat_id,
        contents.c.seq == turn_states.c.messages[1],
    )
    .scalar_subquery(),
    filters.turn_conditions,
    filters.sift_turns,
)


async def attempts_of(
    database: Database, tenant: str | None, post_ids: Sequence[str]
) -> list[AttemptInfo]:
    view = views.attempts
    query = select(view).where(views.of_tenant(view, tenant), view.c.post_id.in_(post_ids))
    rows = await database.rows(query.order_by(view.c.started_at, view.c.number))
    return [AttemptInfo(*row) for row in rows]
