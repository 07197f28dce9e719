"""Counts and latencies over the posts and turns that a filter matches."""

from datetime import datetime
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace
from sqlalchemy import Double, cast, func, select

from postgate.projections import filters, listing
from postgate.projections.filters import Filter
from postgate.projections.views import BadQuery, posts, turns
from postgate.store.database import Database

TIMEOUT_S = 120.0  # the time that this takes grows with the period
TALLY_UP_TO = 1000


class Count(Struct, frozen=True):
    channel: str
    kind: str
    state: str
    posts: int
    attempts: int
    possible_repeats: int


class Latency(Struct, frozen=True):
    """From a turn's first message to the delivery of its answer."""

    p50_s: float
    p95_s: float
    p99_s: float


class Stats(Struct, frozen=True):
    since: datetime | None
    until: datetime | None
    turns: int
    outcomes: dict[str, int]
    delivered: int  # turns whose answer was delivered
    latency: Latency | None
    counts: list[Count]


class Tally(Struct, frozen=True):
    counts: dict[str, int]  # none, if the filter asks what no index can find
    up_to: int  # a count of this many means at least this many


async def tally(
    database: Database, tenant: str | None, what: Literal["posts", "turns"], where: Filter
) -> Tally:
    """Posts by state or turns by outcome, whichever of these the filter names."""
    source = listing.posts if what == "posts" else listing.turns
    if source.sift(where)[1]:
        return Tally({}, TALLY_UP_TO)
    field, names = ("states", filters.STATES) if what == "posts" else ("outcomes", filters.OUTCOMES)
    groups = {name: source.conditions(tenant, replace(where, **{field: (name,)})) for name in names}
    # In the list's order, so that the list's indexes serve.
    newest = select(source.time).order_by(source.time.desc()).limit(TALLY_UP_TO)
    first = (newest.where(*each).subquery() for each in groups.values())
    counting = (select(func.count()).select_from(each).scalar_subquery() for each in first)
    [counts] = await database.rows(select(*counting))
    return Tally(dict(zip(groups, counts, strict=True)), TALLY_UP_TO)


async def stats(database: Database, tenant: str | None, where: Filter) -> Stats:
    if where.text:
        raise BadQuery("Statistics cannot be narrowed by text.")
    group = (posts.c.channel, posts.c.kind, posts.c.state)
    sums = (func.count(), func.sum(posts.c.attempts), func.count().filter(posts.c.possible_repeat))
    of_posts = select(*group, *sums).where(*filters.post_conditions(tenant, where))

    took = cast(func.extract("epoch", turns.c.delivered_at - turns.c.received_at), Double)
    of_turns = select(
        func.coalesce(turns.c.outcome, "running"),
        func.count(),
        func.count(turns.c.delivered_at),
        *(func.percentile_disc(share).within_group(took) for share in (0.5, 0.95, 0.99)),
    ).where(*filters.turn_conditions(tenant, where))

    async with database.connection(TIMEOUT_S) as connection:
        counted = await connection.execute(of_posts.group_by(*group).order_by(*group))
        ended = (await connection.execute(of_turns.group_by(turns.c.outcome))).all()
    outcomes = {outcome: count for outcome, count, *_ in ended}
    delivered, latency = next(((n, Latency(*p)) for _, _, n, *p in ended if n), (0, None))
    counts = [Count(*row) for row in counted]
    return Stats(
        where.since, where.until, sum(outcomes.values()), outcomes, delivered, latency, counts
    )
