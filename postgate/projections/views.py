"""The rows of the SQL views, as types, and what all audit queries share.

Every query takes `tenant` and sees only that tenant's data. None is the operator, who sees all.
"""

from datetime import UTC, datetime
from typing import Any

from msgspec import Struct
from sqlalchemy import ColumnElement, FromClause, TableClause, column, func, select, table, true

from postgate.domain.errors import PostgateError
from postgate.store.database import Database
from postgate.store.tables import SCHEMA, Id, chats

EXCERPT_CHARS = 120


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


def _view(name: str, row: type[Struct]) -> TableClause:
    names = (each for each in row.__struct_fields__ if each != "excerpt")
    return table(name, *(column(n, Id if n == "chat_id" else None) for n in names), schema=SCHEMA)


posts = _view("posts", PostInfo)
turns = _view("turns", TurnInfo)
attempts = _view("attempts", AttemptInfo)


def of_tenant(source: FromClause, tenant: str | None) -> ColumnElement[bool]:
    return true() if tenant is None else source.c.tenant == tenant


def clock() -> ColumnElement[Any]:
    """The clock that waits and deadlines follow."""
    return select(func.to_timestamp(func.postgate.clock())).scalar_subquery()


async def now(database: Database) -> datetime:
    at: datetime = (await database.rows(select(clock())))[0][0]
    return at


async def channel_owners(database: Database) -> dict[str, str]:
    """The tenant of every channel that has had a chat."""
    owners = (
        select(chats.c.channel, chats.c.tenant)
        .where(chats.c.account != "")
        .group_by(chats.c.channel, chats.c.tenant)
        .order_by(func.max(chats.c.at))  # the latest owner wins
    )
    return dict(await database.rows(owners))


def spoken(at: datetime | float) -> str:
    """A local time for a sentence, with the date unless it is today."""
    local = (at if isinstance(at, datetime) else datetime.fromtimestamp(at, UTC)).astimezone()
    return f"{local:%H:%M:%S}" if local.date() == datetime.now().date() else f"{local:%F %T}"
