"""Removing a chat's finished turns and posts, whole, in short transactions.

Keys stay, so a redelivered message is still recognised. So do a conversation's lasting
choices, and the record of each erasure.
"""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from msgspec import Struct
from sqlalchemy import TextClause, text
from sqlalchemy.ext.asyncio import AsyncConnection

from postgate.domain.events import FORMAT
from postgate.domain.requests import post_ids
from postgate.store.database import TIMEOUT_S, Database
from postgate.store.purging import outdate

TURNS_AT_ONCE = 100
SPAN = 2000  # of event numbers, for the events that belong to no turn or post

_LOOSE = "e.subject IS NULL AND e.type NOT IN ('ContentErased', 'HistoryRemoved')"
_CHATS = text(f"""
    SELECT c.id, c.tenant, (
        SELECT e.at FROM postgate.events e
        WHERE e.chat_id = c.id AND (e.type IN ('TurnStarted', 'PostOpened') OR {_LOOSE})
        ORDER BY e.seq LIMIT 1) AS oldest
    FROM postgate.chats c WHERE c.account <> '' AND c.id >= :first ORDER BY c.id LIMIT :most
""")
_LOCK = text("SELECT FROM postgate.chats WHERE id = :chat FOR UPDATE")
_FIRST_RECENT = text("""
    SELECT coalesce(
        (SELECT seq FROM postgate.events WHERE chat_id = :chat AND at >= :cutoff
         ORDER BY seq LIMIT 1),
        (SELECT seq + 1 FROM postgate.chats WHERE id = :chat))
""")
# Turns, and posts that belong to none, each with its posts and whether all of it is over.
_WHOLES = text("""
    SELECT e.seq, t.id AS turn, coalesce(posts.ids, '{}') AS posts,
           CASE WHEN t.id IS NULL THEN posts.over
                ELSE t.ended_at < :cutoff AND posts.over IS NOT false END AS over
    FROM (
        SELECT seq, subject COLLATE "C" FROM postgate.events
        WHERE chat_id = :chat AND seq > :after AND seq < :end
          AND (type = 'TurnStarted' OR (type = 'PostOpened' AND NOT data ? 'turn'))
        ORDER BY seq LIMIT :most
    ) e
    LEFT JOIN LATERAL (SELECT * FROM postgate.turn_states WHERE id = e.subject OFFSET 0) t ON true
    CROSS JOIN LATERAL (
        SELECT array_agg(p.id) AS ids, bool_and(
            coalesce(p.settled_at < :cutoff, false)
            AND NOT EXISTS (SELECT FROM postgate.outbox WHERE post_id = p.id)
            AND NOT EXISTS (SELECT FROM postgate.requests WHERE revises = p.id)) AS over
        FROM postgate.post_states p WHERE p.id = e.subject OR p.turn_id = e.subject
    ) posts
    ORDER BY e.seq
""")
_KEYED = text("""
    SELECT DISTINCT post_id FROM postgate.request_keys
    WHERE post_id = ANY (CAST(:posts AS text[]))
""")
# A request stands for its text and its files, and is delivered only if all of them are.
_NOTE_STATE = text("""
    UPDATE postgate.request_keys SET removed_as = (
        SELECT state FROM postgate.post_states WHERE id = ANY (CAST(:ids AS text[]))
        ORDER BY state = 'delivered', settled_at IS NULL LIMIT 1)
    WHERE post_id = :id
""")
_WITH_CONTENT = """
    texts AS (
        DELETE FROM postgate.contents
        WHERE chat_id = :chat AND seq = ANY (ARRAY(SELECT seq FROM gone))
    ), files AS (
        DELETE FROM postgate.files
        WHERE chat_id = :chat AND seq = ANY (ARRAY(SELECT seq FROM gone))
    )
    SELECT count(*) FROM gone
"""
_DELETE_WHOLES = text(f"""
    WITH turns AS (
        DELETE FROM postgate.turn_states WHERE id = ANY (CAST(:turns AS text[]))
        RETURNING agent, used_tools
    ), agents AS (
        INSERT INTO postgate.tool_users SELECT DISTINCT agent FROM turns WHERE used_tools
        ON CONFLICT DO NOTHING
    ), posts AS (
        DELETE FROM postgate.post_states WHERE id = ANY (CAST(:posts AS text[]))
    ), gone AS (
        DELETE FROM postgate.events
        WHERE chat_id = :chat AND subject = ANY (CAST(:turns AS text[]) || CAST(:posts AS text[]))
        RETURNING seq
    ), {_WITH_CONTENT}
""")
# Old messages that wait, or that a remaining turn took. No later turn can take any other.
_HELD = text("""
    SELECT seq FROM (
        SELECT unnest(messages) FROM postgate.turn_states WHERE chat_id = :chat
        UNION SELECT jsonb_path_query(head, 'lax $.threads.*.waiting[*].seq')::bigint
        FROM postgate.chats WHERE id = :chat
    ) held(seq) WHERE seq < :end
""")
_NEXT = text("SELECT min(seq) FROM postgate.events WHERE chat_id = :chat AND seq >= :first")
_DELETE_LOOSE = text(f"""
    WITH gone AS (
        DELETE FROM postgate.events e
        WHERE e.chat_id = :chat AND e.seq >= :first AND e.seq < :end
          AND e.seq <> ALL (CAST(:held AS bigint[]))
          AND (({_LOOSE})
            OR (e.type = 'HistoryRemoved'
                AND e.seq < (SELECT seq FROM postgate.chats WHERE id = :chat))
            OR (e.type = 'SessionRemembered' AND NOT EXISTS (
                SELECT FROM postgate.turn_states
                WHERE chat_id = :chat AND thread = e.data ->> 'thread' OFFSET 0))
            OR (e.type = 'SessionRemembered' AND EXISTS (
                SELECT FROM postgate.events later
                WHERE later.chat_id = :chat AND later.subject = e.subject AND later.seq > e.seq
                  AND (later.type = 'ConversationBegun' OR later.data = e.data) OFFSET 0)))
        RETURNING seq
    ), copied_histories AS (
        UPDATE postgate.contents b SET body = body - 'data' FROM postgate.events e
        WHERE e.chat_id = :chat AND e.seq >= :first AND e.seq < :end
          AND e.type = 'ConversationBegun' AND (b.chat_id, b.seq) = (e.chat_id, e.seq)
          AND b.body ? 'data'
    ), {_WITH_CONTENT}
""")
# A rebuild cannot derive the head from what is left, so the stream ends with a copy of it.
_COPY_HEAD = text(f"""
    WITH chat AS (
        UPDATE postgate.chats c SET seq = seq + 1
        WHERE id = :chat AND NOT EXISTS (
            SELECT FROM postgate.events e
            WHERE e.chat_id = c.id AND e.seq = c.seq AND e.type = 'HistoryRemoved')
        RETURNING id, seq, at, head)
    INSERT INTO postgate.events (chat_id, seq, at, type, format, commit_id, data)
    SELECT id, seq, at, 'HistoryRemoved', {FORMAT}, 0,
           jsonb_build_object('type', 'HistoryRemoved', 'head', head)
    FROM chat
""")


class Removed(Struct):
    turns: int = 0
    posts: int = 0
    events: int = 0


async def chats_from(database: Database, first: str, most: int) -> Sequence[Any]:
    """In the order of their ids, with the time of the oldest event that could be removed."""
    return await database.rows(_CHATS, {"first": first, "most": most})


async def prune(database: Database, chat: str, cutoff: datetime, removed: Removed) -> None:
    """Remove what was over before `cutoff`, and count it in `removed`."""
    values: dict[str, Any] = {"chat": chat, "cutoff": cutoff, "most": TURNS_AT_ONCE}
    async with database.connection(None) as connection:
        values["end"] = end = await connection.scalar(_FIRST_RECENT, values)

    after: int | None = 0
    while after is not None:
        async with database.transaction(TIMEOUT_S * 6) as connection:
            after = await _delete_wholes(connection, values | {"after": after}, removed)

    async with database.connection(None) as connection:
        held = list(await connection.scalars(_HELD, values))
    first = 0
    while (first := (await database.rows(_NEXT, values | {"first": first}))[0][0] or end) < end:
        span = {"first": first, "end": min(first + SPAN, end), "held": held}
        async with database.transaction(TIMEOUT_S * 6) as connection:
            await connection.execute(_LOCK, values)
            removed.events += await _delete(connection, _DELETE_LOOSE, values | span)
        first += SPAN


async def _delete_wholes(
    connection: AsyncConnection, values: dict[str, Any], removed: Removed
) -> int | None:
    """Returns where to go on, if there may be more."""
    await connection.execute(_LOCK, values)
    wholes = (await connection.execute(_WHOLES, values)).all()
    turns = [each.turn for each in wholes if each.over and each.turn]
    posts = [id for each in wholes if each.over for id in each.posts]
    if turns or posts:
        if keyed := list(await connection.scalars(_KEYED, {"posts": posts})):
            await connection.execute(_NOTE_STATE, [{"id": id, "ids": post_ids(id)} for id in keyed])
        doomed = values | {"turns": turns, "posts": posts}
        removed.events += await _delete(connection, _DELETE_WHOLES, doomed)
        removed.turns += len(turns)
        removed.posts += len(posts)
    return wholes[-1].seq if len(wholes) == TURNS_AT_ONCE else None


async def _delete(connection: AsyncConnection, deleting: TextClause, values: dict[str, Any]) -> int:
    if count := int(await connection.scalar(deleting, values)):
        await connection.execute(_COPY_HEAD, values)
        await outdate(connection, [values["chat"]])
    return count
