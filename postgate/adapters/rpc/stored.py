"""Sessions as the database has them: finding, listing, and their history."""

from collections.abc import Collection
from typing import Any

from sqlalchemy import case, func, text

from postgate.adapters.rpc.wire import Json
from postgate.domain import events as e
from postgate.store import feed
from postgate.store.database import Database
from postgate.store.tables import events

PREVIEW_CHARS = 80
_HISTORY = ("ConversationBegun", "MessageReceived", "TurnStarted", "StepTaken", "TurnPosted")

# A session's first event has its title and source. Its latest beginning has its opening history.
_SESSIONS = """
    SELECT c.id AS chat_id, c.chat, c.channel, c.at, extract(epoch FROM e.at)::float8 AS started_at,
           coalesce(b.body ->> 'name', '') AS title, coalesce(b.body ->> 'text', '') AS source
    FROM postgate.chats c
    JOIN postgate.events e ON e.chat_id = c.id AND e.seq = 1 AND e.type = 'ConversationBegun'
    LEFT JOIN postgate.contents b ON b.chat_id = c.id AND b.seq = 1
    WHERE c.channel = ANY (:channels)
"""
_BY_ID = text(f"{_SESSIONS} AND c.chat = :name")
_BY_TITLE = text(f"{_SESSIONS} AND b.body ->> 'name' = :name ORDER BY c.at DESC LIMIT 1")
_LATEST = text(f"""
    SELECT s.chat AS id, s.title, s.started_at, s.source,
           coalesce(jsonb_array_length(opening.body -> 'data'), 0) + said.count AS message_count,
           left(coalesce(opening.body #>> '{{data,0,1}}', asked.body ->> 'text', ''),
                {PREVIEW_CHARS}) AS preview
    FROM ({_SESSIONS} ORDER BY c.at DESC LIMIT :most) s
    CROSS JOIN LATERAL (
        SELECT max(seq) AS seq FROM postgate.events
        WHERE chat_id = s.chat_id AND subject = :subject AND type = 'ConversationBegun'
    ) begun
    CROSS JOIN LATERAL (
        SELECT min(messages[1]) AS first,
               count(DISTINCT messages[1])
               + count(DISTINCT messages[1]) FILTER (WHERE outcome = 'answered') AS count
        FROM postgate.turn_states
        WHERE chat_id = s.chat_id AND thread = '' AND position > begun.seq
    ) said
    LEFT JOIN postgate.contents opening ON (opening.chat_id, opening.seq) = (s.chat_id, begun.seq)
    LEFT JOIN postgate.contents asked ON (asked.chat_id, asked.seq) = (s.chat_id, said.first)
    ORDER BY s.at DESC
""")


async def find(database: Database, channels: Collection[str], name: str) -> Any:
    """By id, or else the latest with this title. None if there is neither."""
    values = {"channels": list(channels), "name": name}
    rows = await database.rows(_BY_ID, values) or await database.rows(_BY_TITLE, values)
    return rows[0] if rows else None


async def latest(database: Database, channels: Collection[str], most: int) -> list[Json]:
    values = {"channels": list(channels), "most": most, "subject": e.conversation_subject("")}
    return [row._asdict() for row in await database.rows(_LATEST, values)]


async def history(database: Database, chat_id: str, since: int, upto: int) -> list[Json]:
    """The conversation that began with event `since`, turn by turn."""
    whole_text = func.postgate.text_of(events.c.chat_id, events.c.data["post"].astext)
    query = (
        feed.select_records()
        .add_columns(case((events.c.data["kind"].astext == "answer", whole_text)))
        .where(events.c.chat_id == chat_id, events.c.seq.between(since, upto))
        .where(events.c.type.in_(_HISTORY))
        .order_by(events.c.seq)
    )
    rows = await database.rows(query)
    return _fold([(feed.decode(record), answer) for _, record, answer in rows])


def _fold(records: list[tuple[e.Record, str | None]]) -> list[Json]:
    asked: dict[int, str] = {}
    turn: dict[object, Json] = {}
    turns = {0: turn}  # by their first message, so that a retry replaces what it repeats
    for record, answer in records:
        match event := record.event:
            case e.ConversationBegun():
                opening = ({"role": role, "text": said} for role, said in record.body.data or ())
                turn.update(enumerate(opening))
            case e.MessageReceived():
                asked[record.seq] = record.body.text
            case e.TurnStarted():
                said = (each.seq for each in event.messages if asked.get(each.seq))
                turn = {seq: {"role": "user", "text": asked[seq]} for seq in said}
                turns[event.messages[0].seq] = turn
            case e.StepTaken():
                turn[record.seq] = {"role": "tool", "name": event.name, "context": record.body.text}
            case e.TurnPosted() if answer:
                turn[event.post] = {"role": "assistant", "text": answer}
    return [row for each in turns.values() for row in each.values()]
