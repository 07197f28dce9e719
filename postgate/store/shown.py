"""The events behind one screenful of a chat, found without reading its whole stream."""

from collections.abc import Collection

from sqlalchemy import ColumnElement, select

from postgate.domain.events import Record
from postgate.store.database import Database
from postgate.store.feed import decode, select_records
from postgate.store.tables import events

_ADDS_A_MESSAGE = events.c.type.in_(("MessageReceived", "ConversationBegun")) | (
    (events.c.type == "AttemptStarted") & (events.c.data["action"].astext == "create")
)


async def additions(database: Database, chat_id: str, before: int, most: int) -> list[Record]:
    """The latest events that each put something new in the chat, oldest first."""
    latest = (
        select(events.c.seq)
        .where(events.c.chat_id == chat_id, events.c.seq < before, _ADDS_A_MESSAGE)
        .order_by(events.c.seq.desc())
        .limit(most)
    )
    return await _read(database, chat_id, events.c.seq.in_(latest.correlate(None)))


async def of_posts(
    database: Database, chat_id: str, posts: Collection[str], before: int
) -> list[Record]:
    return await _read(database, chat_id, events.c.subject.in_(posts) & (events.c.seq < before))


async def _read(database: Database, chat_id: str, which: ColumnElement[bool]) -> list[Record]:
    query = select_records().where(events.c.chat_id == chat_id, which).order_by(events.c.seq)
    return [decode(row) for _, row in await database.rows(query)]
