"""Which posts or turns a list, an export or a verb is about."""

import re
from datetime import UTC, datetime, time, timedelta
from typing import get_args

from msgspec import Struct
from sqlalchemy import ColumnElement, TableClause, any_, exists, func, or_, select

from postgate.domain.events import PostKind, TurnOutcome
from postgate.domain.post import State
from postgate.domain.text import storable
from postgate.projections.views import BadQuery, of_tenant, posts, turns
from postgate.store.tables import contents, post_states, turn_states

STATES: tuple[str, ...] = get_args(State)
KINDS = (*get_args(PostKind), "commentary", "fragment")
OUTCOMES = (*get_args(TurnOutcome), "running")

_RARE_KINDS = {"prompt", "notice", "file", "message"}  # as stored, these have an index
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_AGO = re.compile(
    r"(\d+(?:\.\d+)?) *(s|sec|second|m|min|minute|h|hr|hour|d|day|w|week)"
    r"(?:(?<=[a-z]{2})s)?(?: ago)?"
)


class Filter(Struct, frozen=True, kw_only=True):
    """What is left out matches everything. For turns, `states` is that of their last post."""

    states: tuple[str, ...] = ()
    kinds: tuple[str, ...] = ()  # posts only
    outcomes: tuple[str, ...] = ()  # turns only
    channel: str | None = None
    chat: str | None = None
    sender: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    text: str | None = None  # in the post or in what it answers, in any letter case

    def __post_init__(self) -> None:
        for noun, given, valid in (
            ("state", self.states, STATES),
            ("kind", self.kinds, KINDS),
            ("outcome", self.outcomes, OUTCOMES),
        ):
            if wrong := [each for each in given if each not in valid]:
                raise BadQuery(f"There is no {noun} {wrong[0][:40]!r}. Use {', '.join(valid)}.")


def parse_time(text: str, now: datetime | None = None) -> datetime:
    """`2h`, `3 days ago`, `today`, `yesterday`, `14:30` or ISO 8601. Local, if it has no zone."""
    now, words = now or datetime.now(UTC), text.strip().lower()
    today = now.astimezone().date()
    try:
        if words == "now":
            return now
        if words in ("today", "yesterday"):
            return datetime.combine(today - timedelta(words == "yesterday"), time()).astimezone()
        if ago := _AGO.fullmatch(words):
            return now - timedelta(**{_UNITS[ago[2][0]]: float(ago[1])})
        if re.fullmatch(r"\d?\d(:\d\d){1,2}", words):
            words = "0" * (words[1] == ":") + words
            return datetime.combine(today, time.fromisoformat(words)).astimezone()
        return datetime.fromisoformat(words.upper()).astimezone()
    except (ValueError, OverflowError):
        raise BadQuery(
            f"{text[:40]!r} is not a time. Write 30m, 2h, 7d, yesterday, 14:30 or 2025-03-01T14:30."
        ) from None


def post_conditions(tenant: str | None, where: Filter) -> list[ColumnElement[bool]]:
    """All but the text, which no index can find."""
    if where.outcomes:
        raise BadQuery("Only turns have an outcome.")
    conditions = _common(posts, "opened_at", tenant, where)
    if where.kinds:
        conditions.append(posts.c.kind.in_(where.kinds))
    if where.kinds and _RARE_KINDS.issuperset(where.kinds):
        stored = select(post_states.c.id).where(post_states.c.kind.in_(where.kinds))
        conditions.append(posts.c.id.in_(stored))
    if where.states:
        conditions += [
            posts.c.state.in_(where.states),
            *_stored_state(posts, post_states.c.id, where),
        ]
    return conditions


def turn_conditions(tenant: str | None, where: Filter) -> list[ColumnElement[bool]]:
    if where.kinds:
        raise BadQuery("Only posts have a kind.")
    conditions = _common(turns, "started_at", tenant, where)
    if where.outcomes:
        conditions.append(func.coalesce(turns.c.outcome, "running").in_(where.outcomes))
    if where.states:
        conditions += [
            turns.c.post_state.in_(where.states),
            *_stored_state(turns, post_states.c.turn_id, where),
        ]
    return conditions


def post_says(text: str) -> ColumnElement[bool]:
    return _says(posts, posts.c.id, posts.c.turn_id, text)


def turn_says(text: str) -> ColumnElement[bool]:
    return _says(turns, turns.c.post_id, turns.c.id, text)


def _common(
    view: TableClause, time: str, tenant: str | None, where: Filter
) -> list[ColumnElement[bool]]:
    conditions = [of_tenant(view, tenant)]
    for name in ("channel", "chat", "sender"):
        if (value := getattr(where, name)) is not None:
            conditions.append(view.c[name] == storable(value))
    if where.since:
        conditions.append(view.c[time] >= where.since)
    if where.until:
        conditions.append(view.c[time] < where.until)
    return conditions


def _stored_state(
    view: TableClause, id: ColumnElement[str], where: Filter
) -> list[ColumnElement[bool]]:
    """The view computes its state. Asking for the stored one too lets Postgres use its index."""
    if "delivered" in where.states:
        return []
    stored = {*where.states, *(["pending"] if "waiting" in where.states else [])}
    return [view.c.id.in_(select(id).where(post_states.c.state.in_(stored)))]


def _says(
    view: TableClause, post_id: ColumnElement[str], turn_id: ColumnElement[str], text: str
) -> ColumnElement[bool]:
    text = storable(text)
    asked = exists().where(
        turn_states.c.id == turn_id,
        contents.c.chat_id == view.c.chat_id,
        contents.c.seq == any_(turn_states.c.messages),
        contents.c.body["text"].astext.icontains(text, autoescape=True),
    )
    said = func.postgate.text_of(view.c.chat_id, post_id).icontains(text, autoescape=True)
    return or_(said, asked)
