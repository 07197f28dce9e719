"""The rows of the SQL views, as types, and what all audit queries share.

Every query takes `tenant` and sees only that tenant's data. None is the operator, who sees all.
"""

from collections.abc import Mapping
from contextvars import ContextVar
from datetime import UTC, datetime, tzinfo
from typing import Any

from msgspec import Struct
from sqlalchemy import ColumnElement, FromClause, TableClause, column, func, select, table, true

from postgate.domain.errors import PostgateError
from postgate.store.database import Database
from postgate.store.tables import SCHEMA, Id, channels, chats

EXCERPT_CHARS = 120

# The zone of times in sentences, and of times typed without one. None is this machine's.
reader_zone: ContextVar[tzinfo | None] = ContextVar("reader_zone", default=None)


class BadQuery(PostgateError):
    """What was asked is malformed or ambiguous."""


class NotFound(PostgateError):
    """It does not exist, or it is another tenant's."""


class PostInfo(Struct, frozen=True):
    id: str
    tenant: str
    channel: str
    chat: str
    thread: str
    turn_id: str | None
    sender: str | None
    kind: str
    state: str
    reason: str
    not_before: datetime | None
    in_doubt: bool
    possible_repeat: bool
    receipt: str
    attempts: int
    message_ids: list[str]
    irremovable: list[str]
    opened_at: datetime
    due_at: datetime
    retry_at: datetime | None
    settled_at: datetime | None
    chat_id: str
    excerpt: str  # of the wanted text


class TurnInfo(Struct, frozen=True):
    id: str
    tenant: str
    channel: str
    chat: str
    thread: str
    sender: str
    agent: str
    runs: int
    outcome: str | None
    cause: str
    post_id: str | None
    post_state: str | None
    delivered: bool
    received_at: datetime
    started_at: datetime
    ended_at: datetime | None
    delivered_at: datetime | None
    chat_id: str
    excerpt: str  # of its first message


class AttemptInfo(Struct, frozen=True):
    post_id: str
    turn_id: str | None
    tenant: str
    channel: str
    chat: str
    number: int
    action: str
    part: int
    trigger: str
    outcome: str | None  # None while the call is in flight
    detail: str
    message_id: str | None
    wait_s: float | None
    started_at: datetime
    ended_at: datetime | None
    retry_at: datetime | None


def _view(name: str, row: type[Struct], *more: str) -> TableClause:
    names = (each for each in (*row.__struct_fields__, *more) if each != "excerpt")
    return table(name, *(column(n, Id if n == "chat_id" else None) for n in names), schema=SCHEMA)


posts = _view("post_rows", PostInfo, "stored_state", "stored_kind")
turns = _view("turn_rows", TurnInfo, "stored_state")
attempts = _view("attempts", AttemptInfo)


def of_tenant(source: FromClause, tenant: str | None) -> ColumnElement[bool]:
    return true() if tenant is None else source.c.tenant == tenant


def streams_of(tenant: str | None, owners: Mapping[str, str]) -> ColumnElement[bool]:
    """A tenant's chats, and the streams of its whole channels, which name no tenant themselves."""
    if tenant is None:
        return true()
    names, whole = [name for name in owners if owners[name] == tenant], chats.c.account == ""
    return (whole & chats.c.channel.in_(names)) | (~whole & of_tenant(chats, tenant))


def clock() -> ColumnElement[Any]:
    """The clock that waits and deadlines follow."""
    return select(func.to_timestamp(func.postgate.clock())).scalar_subquery()


async def now(database: Database) -> datetime:
    at: datetime = (await database.rows(select(clock())))[0][0]
    return at


async def channel_owners(database: Database) -> dict[str, str]:
    """The tenant of every channel that has had a chat. Where it has changed, the present one."""
    # Skips through the index from name to name, however many chats each has.
    first = select(chats.c.channel, chats.c.tenant).where(chats.c.account != "")
    first = first.order_by(chats.c.channel).limit(1)
    seen = select(first.subquery()).cte(recursive=True)
    following = first.where(chats.c.channel > seen.c.channel).correlate(seen).lateral()
    seen = seen.union_all(select(following).select_from(seen.join(following, true())))
    owners = select(seen.c.channel, func.coalesce(channels.c.tenant, seen.c.tenant))
    named = seen.outerjoin(channels, channels.c.name == seen.c.channel)
    return dict(await database.rows(owners.select_from(named)))


def spoken(at: datetime | float) -> str:
    """A local time for a sentence, with the date unless it is today."""
    zone = reader_zone.get()
    local = (at if isinstance(at, datetime) else datetime.fromtimestamp(at, UTC)).astimezone(zone)
    return f"{local:%H:%M:%S}" if local.date() == datetime.now(zone).date() else f"{local:%F %T}"
