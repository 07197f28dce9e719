"""Small questions that the running gateway asks of its tables."""

from collections.abc import Collection, Sequence
from datetime import UTC, datetime

from sqlalchemy import exists, func, literal, select, tuple_, union_all
from sqlalchemy.dialects.postgresql import insert

from postgate.domain.chat import ChatRef
from postgate.domain.platform import Sighting
from postgate.store.database import Database
from postgate.store.tables import agenda, chats, cursors, keys, leases, tool_users, turn_states

# Replicas' readings of the database's clock differ by less than this.
CLOCK_MARGIN_S = 0.5
EARLIER_SIGHTINGS = 500
LATER_SIGHTINGS = 50_000


async def sightings(database: Database, ref: ChatRef, began_at: float) -> list[Sighting]:
    """The message ids on record around the time when a lost create began."""
    began = datetime.fromtimestamp(began_at - CLOCK_MARGIN_S, UTC)
    earlier = keys.c.at < began
    ids = (
        select(chats.c.chat, keys.c.identity, earlier)
        .join_from(keys, chats, chats.c.id == keys.c.chat_id)
        .where(keys.c.kind.in_(("message", "sent")))
    )
    here = ids.where(keys.c.chat_id == ref.id)
    elsewhere = ids.where(keys.c.account == ref.account, keys.c.chat_id != ref.id)
    rows = await database.rows(
        union_all(
            here.where(earlier).order_by(keys.c.seq.desc()).limit(20),
            here.where(~earlier),
            elsewhere.where(earlier).order_by(keys.c.at.desc()).limit(EARLIER_SIGHTINGS),
            elsewhere.where(~earlier).order_by(keys.c.at).limit(LATER_SIGHTINGS),
        )
    )
    return [Sighting(*row) for row in rows]


async def stored_messages(
    database: Database, messages: Collection[tuple[str, str]]
) -> Sequence[tuple[str, str]]:
    """Of these pairs of chat id and message id, those that are in the log."""
    pair = (keys.c.chat_id, keys.c.identity)
    return await database.rows(
        select(*pair).where(keys.c.kind == "message", tuple_(*pair).in_(messages))
    )


async def last_turn(database: Database, ref: ChatRef, thread: str) -> str | None:
    turns = select(turn_states.c.id).filter_by(chat_id=ref.id, thread=thread)
    rows = await database.rows(turns.order_by(turn_states.c.position.desc()).limit(1))
    return rows[0].id if rows else None


async def has_used_tools(database: Database, agent: str) -> bool:
    used = exists().where(turn_states.c.agent == agent, turn_states.c.used_tools)
    used_earlier = exists().where(tool_users.c.agent == agent)
    return bool((await database.rows(select(used | used_earlier)))[0][0])


async def waiting_messages(database: Database, tenant: str) -> int:
    total = select(func.coalesce(func.sum(agenda.c.size), 0)).where(
        chats.c.id == agenda.c.chat_id, chats.c.tenant == tenant, agenda.c.size > 0
    )
    return int((await database.rows(total))[0][0])


async def queues_in_use(database: Database) -> Sequence[tuple[str, str]]:
    return await database.rows(select(agenda.c.account, agenda.c.queue).distinct())


async def read_cursor(database: Database, account: str) -> str | None:
    rows = await database.rows(select(cursors.c.cursor).filter_by(account=account))
    return rows[0].cursor if rows else None


async def save_cursor(
    database: Database, account: str, cursor: str, lease: str, epoch: int
) -> None:
    """A listener that has lost its lease must not move the cursor back."""
    held = select(literal(account), literal(cursor)).where(
        leases.c.name == lease, leases.c.owner == epoch
    )
    saving = insert(cursors).from_select(["account", "cursor"], held)
    await database.rows(
        saving.on_conflict_do_update(index_elements=["account"], set_={"cursor": cursor})
    )
