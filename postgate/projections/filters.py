"""Which posts or turns a list, an export or a verb is about."""

import re
from collections.abc import Collection, Mapping
from datetime import UTC, datetime, time, timedelta
from typing import Literal, get_args

from msgspec import Struct
from msgspec.structs import replace
from sqlalchemy import ColumnElement, TableClause, any_, exists, func, or_, select

from postgate.domain.events import PostKind, TurnOutcome
from postgate.domain.post import State
from postgate.domain.text import storable
from postgate.projections.views import BadQuery, of_tenant, posts, reader_zone, turns
from postgate.store.tables import contents, post_states, turn_states

Kind = Literal[PostKind, "commentary", "fragment"]
Outcome = Literal[TurnOutcome, "running"]

STATES: tuple[str, ...] = get_args(State)
KINDS: tuple[str, ...] = get_args(Kind)
OUTCOMES: tuple[str, ...] = get_args(Outcome)

# What indexes can find, and the tests that each row so found must then pass.
Sifting = tuple["Filter", list[ColumnElement[bool]]]

_STORED_STATE = {"waiting": "pending"}
_STORED_KIND = {"commentary": "answer", "fragment": "answer"}
_UNINDEXED_KINDS = {"progress", "commentary", "fragment"}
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
    zone = reader_zone.get()
    today = now.astimezone(zone).date()
    try:
        if words == "now":
            return now
        if words in ("today", "yesterday"):
            return datetime.combine(
                today - timedelta(words == "yesterday"), time(), zone
            ).astimezone()
        if ago := _AGO.fullmatch(words):
            return now - timedelta(**{_UNITS[ago[2][0]]: float(ago[1])})
        if re.fullmatch(r"\d?\d(:\d\d){1,2}", words):
            words = "0" * (words[1] == ":") + words
            return datetime.combine(today, time.fromisoformat(words), zone).astimezone()
        written = datetime.fromisoformat(words.upper())
        return written.replace(tzinfo=written.tzinfo or zone).astimezone()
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
        conditions += _among(posts.c.kind, posts.c.stored_kind, where.kinds, _STORED_KIND)
    if where.states:
        conditions += _among(posts.c.state, posts.c.stored_state, where.states, _STORED_STATE)
    return conditions


def turn_conditions(tenant: str | None, where: Filter) -> list[ColumnElement[bool]]:
    if where.kinds:
        raise BadQuery("Only posts have a kind.")
    conditions = _common(turns, "started_at", tenant, where)
    if where.outcomes:
        ended = turns.c.outcome.in_([each for each in where.outcomes if each != "running"])
        conditions.append(
            ended | turns.c.outcome.is_(None) if "running" in where.outcomes else ended
        )
    if where.states:
        conditions += _among(turns.c.post_state, turns.c.stored_state, where.states, _STORED_STATE)
    if few := undelivered_posts(where):
        # This follows from the above, but gives Postgres a way from the few posts to their turns.
        theirs = select(post_states.c.turn_id).where(*few).scalar_subquery()
        conditions.append(turns.c.id == any_(func.array(theirs)))
    return conditions


def undelivered_posts(where: Filter) -> list[ColumnElement[bool]]:
    """What holds for the last post of each turn that matches, if none of them is delivered."""
    if not where.states or "delivered" in where.states:
        return []
    return [
        post_states.c.state.in_([_STORED_STATE.get(each, each) for each in where.states]),
        post_states.c.kind != "progress",
        *([post_states.c.opened_at >= where.since] if where.since else []),
    ]


def post_says(text: str) -> ColumnElement[bool]:
    return _says(posts, posts.c.id, posts.c.turn_id, text)


def sift_posts(where: Filter) -> Sifting:
    tests = []
    if "answer" not in where.kinds and _UNINDEXED_KINDS.intersection(where.kinds):
        tests, where = [posts.c.kind.in_(where.kinds)], replace(where, kinds=())
    return where, tests + ([post_says(where.text)] if where.text else [])


def sift_turns(where: Filter) -> Sifting:
    return where, [_says(turns, turns.c.post_id, turns.c.id, where.text)] if where.text else []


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


def _among(
    computed: ColumnElement[str],
    stored: ColumnElement[str],
    wanted: Collection[str],
    stored_as: Mapping[str, str],
) -> list[ColumnElement[bool]]:
    """In terms of the stored value where possible, since Postgres cannot estimate the other."""
    possible = {*wanted, *(stored_as[each] for each in wanted if each in stored_as)}
    unwanted = [
        each
        for shown, kept in stored_as.items()
        for each in (shown, kept)
        if kept in possible and each not in wanted
    ]
    return [stored.in_(sorted(possible)), *([computed.not_in(unwanted)] if unwanted else [])]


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
