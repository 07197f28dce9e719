"""How things stand now: replicas, channels, waits and the backlog."""

from collections.abc import Mapping
from datetime import datetime, timedelta

import msgspec
from msgspec import Struct
from sqlalchemy import ColumnElement, func, select, text

from postgate.projections import filters, listing, views
from postgate.projections.filters import Filter
from postgate.projections.views import PostInfo
from postgate.store.database import Database
from postgate.store.membership import Status
from postgate.store.tables import agenda, chats, processes

OWED = ("pending", "waiting", "in_doubt")
LISTED_WAITS = 20
OLD_TRANSACTION = timedelta(minutes=5)


class Replica(Struct, frozen=True):
    name: str
    started_at: datetime
    alive: bool
    status: Status


class ChannelHealth(Struct, frozen=True):
    name: str
    receiving: bool
    sending: bool
    trouble: str
    paused_at: datetime | None


class FloodWait(Struct, frozen=True):
    channel: str
    chat: str | None  # None: the whole account
    until: datetime


class Backlog(Struct, frozen=True):
    posts: dict[str, int]  # still owed, by state
    running_turns: int
    waiting_messages: int


class Transaction(Struct, frozen=True):
    pid: int
    application: str
    age_s: float

    @property
    def warning(self) -> str:
        return (
            f"A transaction of {self.application or 'another program'} (pid {self.pid}) has been "
            f"open for {self.age_s / 60:.0f} minutes. It holds back vacuum, which slows delivery."
        )


class Health(Struct, frozen=True):
    replicas: list[Replica]  # for the operator only
    channels: list[ChannelHealth]
    flood_waits: list[FloodWait]  # the longest
    backlog: Backlog
    oldest_undelivered: PostInfo | None  # of the answers that are still owed
    old_transaction: Transaction | None  # for the operator only


async def health(
    database: Database, tenant: str | None, configured: Mapping[str, str] | None = None
) -> Health:
    """`configured` maps channels to tenants, and adds those that have had no chat yet."""
    running = await replicas(database)
    owners = await views.channel_owners(database) | dict(configured or {})
    names = {name for name, owner in owners.items() if tenant in (None, owner)}
    streams = select(chats.c.channel, func.to_timestamp(chats.c.head["paused_at"].as_float()))
    paused = dict(await database.rows(streams.where(chats.c.account == "", chats.c.channel != "")))
    if tenant is None:
        names.update(*(replica.status.channels for replica in running))
        names.update(name for name, since in paused.items() if since)
    owed_answers = Filter(states=OWED, kinds=("answer",))
    oldest = await listing.posts.page(database, tenant, owed_answers, limit=1, oldest_first=True)
    return Health(
        running if tenant is None else [],
        [_channel(name, running, paused.get(name)) for name in sorted(names)],
        await _flood_waits(database, views.streams_of(tenant, owners)),
        await _backlog(database, tenant),
        next(iter(oldest.items), None),
        await old_transaction(database) if tenant is None else None,
    )


async def replicas(database: Database) -> list[Replica]:
    alive = processes.c.expires_at > func.clock_timestamp()
    query = select(processes.c.name, processes.c.started_at, alive, processes.c.status)
    return [
        Replica(name, started_at, is_alive, msgspec.convert(status, Status))
        for name, started_at, is_alive, status in await database.rows(query.order_by("epoch"))
    ]


async def old_transaction(database: Database) -> Transaction | None:
    """The oldest that keeps dead rows from being vacuumed, if it is old enough to matter."""
    oldest = text(
        "SELECT pid, application_name, extract(epoch FROM clock_timestamp() - xact_start)::float8 "
        "FROM pg_stat_activity WHERE backend_type = 'client backend' "
        "AND (backend_xid IS NOT NULL "
        "OR (backend_xmin IS NOT NULL AND datname = current_database())) "
        "AND xact_start < now() - :age AND pid <> pg_backend_pid() ORDER BY xact_start LIMIT 1"
    )
    rows = await database.rows(oldest, {"age": OLD_TRANSACTION})
    return Transaction(*rows[0]) if rows else None


def _channel(name: str, running: list[Replica], paused_at: datetime | None) -> ChannelHealth:
    seen = [r.status.channels[name] for r in running if r.alive and name in r.status.channels]
    trouble = next((each.trouble for each in seen if each.trouble), "")
    return ChannelHealth(
        name,
        any(each.listening for each in seen),
        any(each.sending for each in seen),
        trouble if seen else "no running process serves it",
        paused_at,
    )


async def _flood_waits(database: Database, visible: ColumnElement[bool]) -> list[FloodWait]:
    whole = chats.c.account == ""
    waits = select(chats.c.channel, chats.c.chat, chats.c.not_before, whole).where(
        chats.c.not_before > views.clock(), visible
    )
    rows = await database.rows(waits.order_by(chats.c.not_before.desc()).limit(LISTED_WAITS))
    return [FloodWait(name, None if is_whole else chat, at) for name, chat, at, is_whole in rows]


async def _backlog(database: Database, tenant: str | None) -> Backlog:
    owed = select(views.posts.c.state, func.count()).group_by(views.posts.c.state)
    posts = await database.rows(owed.where(*filters.post_conditions(tenant, Filter(states=OWED))))
    running = func.jsonb_path_query_array(chats.c.head, text("'lax $.threads.*.turn'"))
    busy = (
        select(agenda.c.chat_id, func.sum(agenda.c.size).label("waiting"))
        .where(agenda.c.queue.contains(":"))
        .group_by(agenda.c.chat_id)
        .subquery()
    )
    sums = select(func.sum(func.jsonb_array_length(running)), func.sum(busy.c.waiting))
    [(turns, messages)] = await database.rows(
        sums.where(chats.c.id == busy.c.chat_id, views.of_tenant(chats, tenant))
    )
    return Backlog(dict(posts), int(turns or 0), int(messages or 0))
