"""Deliveries, failures and latency over time, for charts."""

from datetime import UTC, datetime, timedelta
from typing import Any, Literal

from msgspec import Struct
from sqlalchemy import ColumnElement, Double, Select, cast, func, select, true

from postgate.domain.text import storable
from postgate.projections import views
from postgate.projections.health import OWED
from postgate.store.database import Database
from postgate.store.tables import chats, post_states, turn_states

Period = Literal["1h", "6h", "24h", "7d"]

SAMPLE = 50  # turns of each step whose latency is looked up
_STEPS: dict[Period, tuple[int, int]] = {  # how many, of how many seconds
    "1h": (60, 60),
    "6h": (72, 300),
    "24h": (48, 1800),
    "7d": (56, 10800),
}


class Step(Struct, frozen=True):
    """Posts by the time at which they were opened and the state that they have now."""

    at: datetime
    delivered: int
    owed: int
    failed: int  # or expired
    p50_s: float | None  # from message to delivered answer, in the step's first turns
    p95_s: float | None


class Activity(Struct, frozen=True):
    step_s: int
    steps: list[Step]  # the last is still filling


async def activity(
    database: Database, tenant: str | None, period: Period, channel: str | None = None
) -> Activity:
    """Progress bubbles do not count."""
    count, step_s = _STEPS[period]
    step = timedelta(seconds=step_s)
    last = datetime.fromtimestamp((await views.now(database)).timestamp() // step_s * step_s, UTC)
    starts = [last - step * back for back in reversed(range(count))]
    place = [
        chats.c[name] == storable(value)
        for name, value in (("tenant", tenant), ("channel", channel))
        if value is not None
    ]
    counts = {at: rest for at, *rest in await database.rows(_counts(starts[0], step, place))}
    took = {at: rest for at, *rest in await database.rows(_latencies(starts, step, place))}
    return Activity(
        step_s,
        [Step(at, *counts.get(at, (0, 0, 0)), *took.get(at, (None, None))) for at in starts],
    )


def _counts(first: datetime, step: timedelta, place: list[ColumnElement[bool]]) -> Select[Any]:
    posts = post_states.c
    at = func.date_bin(step, posts.opened_at, first).label("step")
    groups = (("delivered",), OWED, ("failed", "expired"))
    query = select(at, *(func.count().filter(posts.state.in_(each)) for each in groups))
    return query.where(
        posts.opened_at >= first, posts.kind != "progress", _within(posts.chat_id, place)
    ).group_by(at)


def _latencies(
    starts: list[datetime], step: timedelta, place: list[ColumnElement[bool]]
) -> Select[Any]:
    turns, posts = turn_states.c, post_states.c
    at = select(func.generate_series(starts[0], starts[-1], step).label("at")).subquery()
    delivered_at = (
        select(posts.settled_at)
        .where(posts.id == turns.post_id, posts.state == "delivered")
        .scalar_subquery()
    )
    sample = (
        select(cast(func.extract("epoch", delivered_at - turns.received_at), Double).label("took"))
        .where(turns.started_at >= at.c.at, turns.started_at < at.c.at + step)
        .where(turns.outcome == "answered", _within(turns.chat_id, place))
        .order_by(turns.started_at)
        .limit(SAMPLE)
        .lateral()
    )
    shares = (func.percentile_disc(share).within_group(sample.c.took) for share in (0.5, 0.95))
    return select(at.c.at, *shares).select_from(at.join(sample, true())).group_by(at.c.at)


def _within(chat_id: ColumnElement[str], place: list[ColumnElement[bool]]) -> ColumnElement[bool]:
    return chat_id.in_(select(chats.c.id).where(*place)) if place else true()
