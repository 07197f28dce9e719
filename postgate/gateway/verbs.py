"""What an operator can do, from the command line, the console or the API. Each is an event.

`tenant` limits a verb to that tenant's posts and channels. None is the operator.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace
from sqlalchemy import ColumnElement, Text, cast, func, select

from postgate.domain import phrases, posting
from postgate.domain.access import Role
from postgate.domain.chat import ChatRef, channel_ref, chat_ref
from postgate.domain.posting import Verb
from postgate.domain.text import storable
from postgate.projections import filters, listing, verdict, views
from postgate.projections.filters import Filter
from postgate.projections.finding import is_turn
from postgate.projections.health import OWED
from postgate.projections.views import BadQuery, NotFound
from postgate.store import pairings
from postgate.store.log import Log
from postgate.store.tables import chats, events
from postgate.store.wakeups import hint

AT_ONCE = 500
# For a filter that names no state. What was cancelled is retried only if that is asked for.
USUAL_STATES: dict[Verb, tuple[str, ...]] = {
    "retry": ("failed", "expired", "in_doubt"),
    "cancel": OWED,
    "pause": OWED,
    "resume": ("waiting", "in_doubt"),
    "settle": ("in_doubt",),
}


class Applied(Struct, frozen=True):
    changed: list[str]
    unchanged: list[str]  # the verb does not apply in their state


async def operate(log: Log, tenant: str | None, verb: Verb, ids: Sequence[str], by: str) -> Applied:
    """On whole ids, of which a turn's stands for its last post. One that is unknown stops all."""
    posts = [await _post_of(log, tenant, id) for id in ids]
    return await _apply(log, verb, by, [views.posts.c.id.in_(posts)])


async def operate_matching(
    log: Log, tenant: str | None, verb: Verb, where: Filter, by: str
) -> Applied:
    if where == Filter():
        raise BadQuery(f"Say what to {verb}: ids, a channel, or a filter such as a state.")
    where = replace(where, states=where.states or USUAL_STATES[verb])
    says = [filters.post_says(where.text)] if where.text else []
    return await _apply(log, verb, by, filters.post_conditions(tenant, where) + says)


async def operate_channel(
    log: Log,
    tenant: str | None,
    verb: Literal["pause", "resume"],
    channel: str,
    by: str,
    owners: Mapping[str, str],
) -> bool:
    """False if it was so already. `owners` maps the channels that exist to their tenants."""
    if channel not in owners or tenant not in (None, owners[channel]):
        raise NotFound(f"There is no channel {channel[:80]!r}.")
    decide = partial(posting.operate_channel, verb=verb, by=by)
    changed = await log.change(channel_ref(channel), decide)
    await hint(log.database)
    return changed


async def approve_pairing(log: Log, tenant: str | None, code: str, role: Role, by: str) -> Any:
    """Lets the person in, tells them so, and returns the row of `pairings`."""
    paired = await pairings.approve(log.database, tenant, storable(code), role, by)
    if paired is None:
        raise NotFound(f"No open pairing has the code {code[:20]!r}. A code lasts an hour.")
    ref = chat_ref(paired.account, paired.chat, paired.channel, paired.tenant)
    await log.change(ref, lambda chat: posting.tell(chat, "", phrases.PAIRED))
    await hint(log.database)
    return paired


async def _post_of(log: Log, tenant: str | None, id: str) -> str:
    if not is_turn(id):
        if not (found := await verdict.delivered(log.database, tenant, id)).post:
            raise BadQuery(f"{id} cannot be acted on yet. It is {found.summary}.")
        return id
    if post := (await listing.turns.get(log.database, tenant, id)).post_id:
        return post
    raise BadQuery(f"Turn {id} has no answer to act on.")


async def _apply(log: Log, verb: Verb, by: str, conditions: list[ColumnElement[bool]]) -> Applied:
    """In the order in which the posts were opened, since a retry joins the end of the queue."""
    posts = views.posts
    opened = select(func.min(events.c.seq)).where(
        events.c.chat_id == posts.c.chat_id,
        events.c.subject == cast(posts.c.id, Text).collate("default"),
    )
    query = (
        select(posts.c.id, *chats.c[ChatRef._fields])
        .where(chats.c.id == posts.c.chat_id, *conditions)
        .order_by(posts.c.opened_at, opened.scalar_subquery())
    )
    async with log.database.connection(None) as connection:
        targets = (await connection.execute(query)).all()
    applied = Applied([], [])
    for start in range(0, len(targets), AT_ONCE):
        changes = {
            id: log.submit(ChatRef(*ref), partial(posting.operate, id=id, verb=verb, by=by), id)
            for id, *ref in targets[start : start + AT_ONCE]
        }
        for id, change in changes.items():
            (applied.changed if await change.result() else applied.unchanged).append(id)
        await hint(log.database)
    return applied
