"""Erasing what a sender, a conversation or a tenant has said and been told.

In each chat the unfinished work is ended and the erasure recorded, and then the content before
that event is deleted. Events, which hold ids and decisions, stay. It is safe to repeat.
"""

from collections.abc import AsyncIterator, Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import anyio
from msgspec import Struct
from sqlalchemy import ColumnElement, delete, exists, func, select, true, update

from postgate.domain import erasing
from postgate.domain import events as e
from postgate.domain.abandoning import abandon_post
from postgate.domain.chat import GATEWAY, ChatRef
from postgate.domain.post import ERASED
from postgate.domain.text import storable
from postgate.projections.views import NotFound
from postgate.store import tables
from postgate.store.database import Database
from postgate.store.erasing import Covered
from postgate.store.log import Log
from postgate.store.purging import outdate
from postgate.store.tables import chats, events, pairings, request_keys, requests
from postgate.store.wakeups import POLL_S, hint

CHATS_AT_ONCE = 100
POSTS_AT_ONCE = 200
# Until a run hears that it was stopped, it may still store a file.
STOPPING_S = 5 * POLL_S


class Sender(NamedTuple):
    channel: str
    sender: str

    def __str__(self) -> str:
        return f"sender {self.channel}:{self.sender}"


class Conversation(NamedTuple):
    channel: str
    chat: str
    thread: str | None = None  # None: the whole chat

    def __str__(self) -> str:
        thread = "" if self.thread is None else f", thread {self.thread!r}"
        return f"conversation {self.channel}:{self.chat}{thread}"


class Tenant(NamedTuple):
    name: str

    def __str__(self) -> str:
        return f"tenant {self.name}"


Target = Sender | Conversation | Tenant


class Erased(Struct):
    chats: int = 0
    texts: int = 0  # messages, pieces of answers, steps and agents' state
    files: int = 0
    stopped_turns: int = 0
    cancelled_posts: int = 0  # with requests that no gateway had taken
    pairings: int = 0


async def erase(
    log: Log,
    tenant: str | None,
    target: Target,
    by: str,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Erased:
    """With a `tenant`, nothing of another is touched. `progress` counts events."""
    database, erased, done = log.database, Erased(), 0
    if storable(str(target)) != str(target):
        raise NotFound("Nothing is stored under an id with such characters.")
    place = _place(tenant, target)
    async with database.connection(None) as connection:
        total = int(await connection.scalar(select(func.sum(chats.c.seq)).where(*place)) or 0)

    def advance(count: int) -> None:
        nonlocal done
        done += count
        progress(done, max(done, total))

    # First, so that none becomes a post behind the erasure.
    erased.cancelled_posts = await _delete_requests(database, tenant, target)
    erased.pairings = await _delete_pairings(database, tenant, target)
    async for page in _pages(database, place, target):
        advance(sum(row.seq for row in page if not row.concerned))
        await _erase_chats(log, [row for row in page if row.concerned], target, by, erased, advance)
    if erased == Erased():
        raise NotFound(f"Nothing is stored for {str(target)[:200]}.")
    await log.change(GATEWAY, lambda stream: stream.record(e.ErasureFinished(str(target), by)))
    async with database.connection() as connection:
        await outdate(connection, [GATEWAY.id])  # at which every gateway empties its cache
    await hint(database)
    return erased


def _place(tenant: str | None, target: Target) -> list[ColumnElement[bool]]:
    place = [chats.c.account != "", *_within(chats, tenant)]
    if isinstance(target, Tenant):
        return [*place, chats.c.tenant == target.name]
    # By account, since a chat that has been idle since a renaming still has the old name.
    named = chats.alias()
    place.append(chats.c.account.in_(select(named.c.account).filter_by(channel=target.channel)))
    return [*place, chats.c.chat == target.chat] if isinstance(target, Conversation) else place


def _within(table: Any, tenant: str | None) -> list[ColumnElement[bool]]:
    return [] if tenant is None else [table.c.tenant == tenant]


async def _pages(
    database: Database, place: list[ColumnElement[bool]], target: Target
) -> AsyncIterator[Sequence[Any]]:
    """Chats, with whether the target is in them, and whether anyone else is."""
    concerned: ColumnElement[bool] = true()
    shared = ~concerned
    if isinstance(target, Sender):
        author = func.coalesce(events.c.data["sender"].astext, target.sender)
        said = exists().where(
            events.c.chat_id == chats.c.id, events.c.type.in_(("MessageReceived", "ButtonPressed"))
        )
        concerned = said.where(author == target.sender)
        shared = chats.c.head.has_key("group") | said.where(author != target.sender)
    columns = (*chats.c[*ChatRef._fields, "seq"], concerned.label("concerned"))
    first = select(*columns, shared.label("shared")).where(*place).order_by(chats.c.id)
    following = first = first.limit(CHATS_AT_ONCE)
    while True:
        async with database.connection(None) as connection:
            page = (await connection.execute(following)).all()
        if not page:
            return
        yield page
        following = first.where(chats.c.id > page[-1].id)


async def _erase_chats(
    log: Log,
    rows: Sequence[Any],
    target: Target,
    by: str,
    erased: Erased,
    advance: Callable[[int], None],
) -> None:
    begun = []
    for row in rows:
        # A chat with one person is theirs entirely.
        sender = target.sender if isinstance(target, Sender) and row.shared else None
        thread = target.thread if isinstance(target, Conversation) else None
        ref = ChatRef(*row[: len(ChatRef._fields)])
        covered = Covered(log.database, ref.id, e.ContentErased(by, sender, thread))
        await covered.survey()
        decide = partial(erasing.erase, event=covered.event, threads=set(covered.threads))
        boundary = await log.change(ref, decide, *map(e.conversation_subject, covered.threads))
        erased.stopped_turns += boundary.stopped_turns
        posts = await covered.unfinished_posts(boundary.seq)
        erased.cancelled_posts += await _cancel(log, ref, posts, by)
        begun.append((covered, boundary))
    if any(boundary.stopped_turns for _, boundary in begun):
        await hint(log.database)
        await anyio.sleep(STOPPING_S)
    for covered, boundary in begun:
        texts, files = await covered.delete(boundary.seq, advance)
        erased.chats += 1
        erased.texts += texts
        erased.files += files


async def _cancel(log: Log, ref: ChatRef, posts: list[str], by: str) -> int:
    cancelled, abandon = 0, partial(abandon_post, reason=ERASED, by=by)
    for start in range(0, len(posts), POSTS_AT_ONCE):
        some = posts[start : start + POSTS_AT_ONCE]
        for change in [log.submit(ref, partial(abandon, id=id), id) for id in some]:
            cancelled += await change.result()
    return cancelled


async def _delete_requests(database: Database, tenant: str | None, target: Target) -> int:
    which = _within(requests, tenant)
    match target:
        case Tenant(name):
            which.append(requests.c.tenant == name)
        case Conversation(channel, chat, thread):
            which += [requests.c.channel == channel, requests.c.chat == chat]
            which += [] if thread is None else [requests.c.thread == thread]
        case Sender():
            alone = await _chats_of(database, tenant, target)
            which += [requests.c.channel == target.channel, requests.c.chat.in_(alone)]
    gone = delete(requests).where(*which).returning(requests.c.id, requests.c.files).cte()
    file_ids = select(func.jsonb_array_elements(gone.c.files).op("->>")("id"))
    files = delete(tables.files).where(tables.files.c.id.in_(file_ids))
    keys = update(request_keys).where(request_keys.c.post_id.in_(select(gone.c.id)))
    counting = select(func.count()).select_from(gone)
    async with database.connection(None) as connection:
        steps = files.cte(), keys.values(removed_as="cancelled").cte()
        return await connection.scalar(counting.add_cte(*steps)) or 0


async def _chats_of(database: Database, tenant: str | None, target: Sender) -> list[str]:
    """Those that are this sender's alone, and have requests waiting."""
    asked = chats.c.chat.in_(select(requests.c.chat).filter_by(channel=target.channel))
    pages = _pages(database, [*_place(tenant, target), asked], target)
    return [row.chat async for page in pages for row in page if row.concerned and not row.shared]


async def _delete_pairings(database: Database, tenant: str | None, target: Target) -> int:
    """A pairing holds a person's name."""
    deleting = delete(pairings).where(*_within(pairings, tenant)).returning(pairings.c.sender)
    match target:
        case Tenant(name):
            return len(await database.rows(deleting.filter_by(tenant=name)))
        case Sender(channel, sender):
            return len(await database.rows(deleting.filter_by(channel=channel, sender=sender)))
    return 0
