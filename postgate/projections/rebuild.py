"""Recreating every projection from the events, beside running gateways.

A batch of chats is locked, replayed and given new versions in one transaction. Gateways skip a
locked chat, and read it again when they find that its version has moved.
"""

from collections.abc import AsyncIterator, Callable
from itertools import accumulate
from typing import Any

import msgspec
from msgspec.structs import replace
from sqlalchemy import (
    ARRAY,
    Select,
    Text,
    any_,
    cast,
    delete,
    exists,
    func,
    insert,
    select,
    text,
    update,
)
from sqlalchemy.ext.asyncio import AsyncConnection

from postgate.domain import events as e
from postgate.domain import head
from postgate.domain.agenda import agenda_of
from postgate.domain.chat import GATEWAY, WINDOW, Chat, ChatRef, Subject, evolve
from postgate.domain.pacing import Lane
from postgate.domain.post import Post
from postgate.domain.turn import Turn
from postgate.projections.rows import Rows
from postgate.store.codec import encode
from postgate.store.database import Database
from postgate.store.feed import decode, select_records
from postgate.store.log import Log
from postgate.store.tables import agenda, chats, events, outbox, post_states, turn_states
from postgate.store.wakeups import hint

BATCH_CHATS, BATCH_EVENTS = 200, 5000  # a longer chat is a batch of its own
CHUNK = 1000  # events read, and subjects written, at a time

_PROJECT = text("SELECT postgate.project(CAST(:rows AS jsonb), '{}')")
_WRITE_HEADS = text(
    "UPDATE postgate.chats c SET head = r.head, lane = r.lane, "
    "not_before = to_timestamp((r.head ->> 'not_before')::float8) "
    "FROM jsonb_to_recordset(CAST(:chats AS jsonb)) AS r(id uuid, head jsonb, lane jsonb) "
    "WHERE c.id = r.id"
)


async def rebuild(
    log: Log, by: str, progress: Callable[[int, int], None] = lambda done, total: None
) -> int:
    """Returns the number of chats. `progress` counts events."""
    database, count, done = log.database, 0, 0
    async with database.connection(None) as connection:
        total = int(await connection.scalar(select(func.sum(chats.c.seq))) or 0)
    async for ids in _batches(database):
        async with database.transaction() as connection:
            done += await _rebuild_chats(connection, ids)
        count += len(ids)
        progress(done, max(done, total))
    async with database.connection(None) as connection:
        for table in (turn_states, post_states, outbox, agenda):
            chatless = ~exists().where(chats.c.id == table.c.chat_id)
            await connection.execute(delete(table).where(chatless))
    await log.change(GATEWAY, lambda stream: stream.record(e.ProjectionsRebuilt(by)))
    await hint(database)
    return count


async def _batches(database: Database) -> AsyncIterator[list[str]]:
    first = following = select(chats.c.id, chats.c.seq).order_by(chats.c.id).limit(BATCH_CHATS)
    while rows := await database.rows(following):
        fitting = sum(size <= BATCH_EVENTS for size in accumulate(row.seq for row in rows))
        ids = [row.id for row in rows[: max(fitting, 1)]]
        yield ids
        following = first.where(chats.c.id > ids[-1])


async def _rebuild_chats(connection: AsyncConnection, ids: list[str]) -> int:
    batch = await _lock(connection, ids)
    for table in (turn_states, post_states, outbox, agenda):
        await connection.execute(delete(table).where(table.c.chat_id.in_(ids)))

    stream = select_records().where(events.c.chat_id.in_(ids))
    async for id, record in _read(connection, stream.order_by(events.c.chat_id, events.c.seq)):
        batch[id].head = head.evolve(batch[id].head, record)

    rows = Rows()
    async for id, name, subject in _subjects(connection, stream):
        rows.add(id, None, subject)
        _keep_if_unfinished(batch[id], name, subject)
        if len(rows.turns) + len(rows.posts) >= CHUNK:
            await _project(connection, rows)
            rows = Rows()
    await _project(connection, rows)

    heads = [{"id": id, "head": chat.head, "lane": chat.lane} for id, chat in batch.items()]
    await connection.execute(_WRITE_HEADS, {"chats": encode(heads)})
    if entries := [
        {"chat_id": id, "account": chat.ref.account, **entry._asdict()}
        for id, chat in batch.items()
        for entry in agenda_of(chat)
    ]:
        await connection.execute(insert(agenda), entries)
    return sum(chat.seq for chat in batch.values())


async def _lock(connection: AsyncConnection, ids: list[str]) -> dict[str, Chat]:
    """Empty chats, without the planners' word on when to look again, which may rest on damage."""
    locked = select(chats.c.id).where(chats.c.id.in_(ids)).order_by(chats.c.id).with_for_update()
    await connection.execute(locked)
    raising = update(chats).where(chats.c.id.in_(ids)).values(version=chats.c.version + 1)
    names = (*ChatRef._fields, "seq", "at", "lane")
    batch = {}
    for *ref, seq, at, lane in await connection.execute(raising.returning(*chats.c[names])):
        lane = replace(msgspec.convert(lane, Lane), send_after=0.0, turn_after=0.0)
        batch[ref[0]] = Chat(ChatRef(*ref), seq=seq, now=at.timestamp(), lane=lane)
    return batch


async def _read(
    connection: AsyncConnection, query: Select[Any, Any]
) -> AsyncIterator[tuple[str, e.Record]]:
    async with connection.stream(query) as result:
        async for chunk in result.partitions(CHUNK):
            for id, written in chunk:
                yield id, decode(written)


async def _subjects(
    connection: AsyncConnection, stream: Select[Any, Any]
) -> AsyncIterator[tuple[str, str, Subject]]:
    """Each folded to its end before the next is begun."""
    order = (events.c.chat_id, events.c.subject, events.c.seq)
    ordered = stream.where(events.c.subject.is_not(None)).order_by(*order)
    current, subject = ("", ""), None
    async for id, record in _read(connection, ordered):
        if (key := (id, record.event.subject or "")) != current:
            if subject:
                yield *current, subject
            current, subject = key, None
        subject = evolve(subject, record)
    if subject:
        yield *current, subject


def _keep_if_unfinished(chat: Chat, name: str, subject: Subject) -> None:
    """As much as the agenda needs."""
    queued = isinstance(subject, Post) and subject.queued_at is not None
    if queued or (isinstance(subject, Turn) and not subject.ended):
        chat.put(name, subject)
        if queued and len(chat.subjects) > 4 * WINDOW + len(chat.head.threads):
            chat.compact()


async def _project(connection: AsyncConnection, rows: Rows) -> None:
    # A damaged row may stand under another chat, and `project` would update only part of it.
    posts = [row.id for row in rows.posts]
    for key, ids in (
        (turn_states.c.id, [row.id for row in rows.turns]),
        (post_states.c.id, posts),
        (outbox.c.post_id, posts),
    ):
        await connection.execute(delete(key.table).where(key == any_(cast(ids, ARRAY(Text)))))
    await connection.execute(_PROJECT, {"rows": encode(rows)})
