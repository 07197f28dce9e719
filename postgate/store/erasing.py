"""Finding and deleting the content that an erasure covers."""

from collections.abc import Callable, Sequence
from typing import Any

from sqlalchemy import TextClause, text

from postgate.domain.events import ContentErased
from postgate.store.database import Database
from postgate.store.purging import outdate

SPAN = 2000  # events in one statement

# Conditions on an event `e`.
_IN_THREAD = """(
    e.data ->> 'thread' = :thread OR e.subject = 'c_' || :thread
    OR (SELECT thread FROM postgate.turn_states WHERE id = e.subject COLLATE "C") = :thread
    OR (SELECT thread FROM postgate.post_states WHERE id = e.subject COLLATE "C") = :thread)"""
_THEIR_MESSAGE = "(e.type = 'MessageReceived' AND e.data ->> 'sender' = :sender)"
# Their messages, the turns that took one, prompts that show their decision, and agents' sessions.
_OF_SENDER = f"""(
    {_THEIR_MESSAGE} OR e.subject = ANY (CAST(:subjects AS text[]))
    OR (e.type = 'PromptClosed' AND e.data ->> 'by' = :sender)
    OR EXISTS (
        SELECT FROM postgate.turn_states t
        JOIN postgate.events m ON m.chat_id = t.chat_id AND m.seq = ANY (t.messages)
        WHERE m.data ->> 'sender' = :sender AND t.id = coalesce(
            (SELECT turn_id FROM postgate.post_states WHERE id = e.subject COLLATE "C"),
            e.subject COLLATE "C")
        OFFSET 0))"""

_TRACES = text(f"""
    SELECT array_agg(DISTINCT e.data ->> 'thread') AS threads,
           array_agg(e.data ->> 'post') FILTER (WHERE e.type = 'PromptClosed') AS prompts,
           array_agg(DISTINCT b.body ->> 'name') FILTER (WHERE b.body ? 'name') AS names
    FROM postgate.events e LEFT JOIN postgate.contents b USING (chat_id, seq)
    WHERE e.chat_id = :chat
      AND ({_THEIR_MESSAGE} OR (e.type = 'PromptClosed' AND e.data ->> 'by' = :sender))
""")
_THREADS = text("""
    SELECT DISTINCT data ->> 'thread' FROM postgate.events
    WHERE chat_id = :chat
      AND type IN ('MessageReceived', 'ConversationBegun', 'SessionRemembered', 'ActionAllowed')
""")
# A quote names its author, but not by id.
_UNQUOTE = text("""
    UPDATE postgate.contents SET body = body - 'quote'
    WHERE chat_id = :chat AND seq >= :first AND seq < :end
      AND (body -> 'quote' ->> 'author' = ANY (CAST(:names AS text[])) OR body -> 'quote' ? 'ours')
""")
_UPLOADS = text("DELETE FROM postgate.files WHERE chat_id = :chat AND seq = 0")


class Covered:
    """What one erasure covers in one chat."""

    def __init__(self, database: Database, chat_id: str, event: ContentErased) -> None:
        self.threads: list[str] = []
        self.event = event
        self._database = database
        self._values: dict[str, Any] = {
            "chat": chat_id,
            "sender": event.sender,
            "thread": event.thread,
        }
        in_place = "true" if event.thread is None else _IN_THREAD
        self._condition = in_place if event.sender is None else _OF_SENDER

    async def survey(self) -> None:
        if self.event.sender is not None:
            [found] = await self._run(_TRACES)
            self.threads = found.threads or []
            subjects = [f"c_{thread}" for thread in self.threads] + (found.prompts or [])
            self._values |= {"subjects": subjects, "names": found.names or []}
        elif self.event.thread is not None:
            self.threads = [self.event.thread]
        else:
            self.threads = [thread for (thread,) in await self._run(_THREADS)]

    async def unfinished_posts(self, before: int) -> list[str]:
        query = text(f"""
            SELECT p.id FROM postgate.post_states p
            WHERE p.chat_id = :chat
              AND (p.settled_at IS NULL OR p.id IN (
                  SELECT post_id FROM postgate.outbox WHERE chat_id = :chat))
              AND EXISTS (
                  SELECT FROM postgate.events e
                  WHERE e.chat_id = :chat AND e.subject = p.id COLLATE "default"
                    AND e.type = 'PostOpened' AND e.seq < :before AND {self._condition} OFFSET 0)
        """)
        return [id for (id,) in await self._run(query, before=before)]

    async def delete(self, before: int, advance: Callable[[int], None]) -> tuple[int, int]:
        """Returns the numbers of texts and of files. `advance` is told of events gone through."""
        deleting = text(f"""
            WITH covered AS (
                SELECT ARRAY(
                    SELECT seq FROM postgate.events e
                    WHERE e.chat_id = :chat AND e.seq >= :first AND e.seq < :end
                      AND {self._condition}) AS seqs
            ), texts AS (
                DELETE FROM postgate.contents USING covered
                WHERE chat_id = :chat AND seq = ANY (seqs) RETURNING 1
            ), files AS (
                DELETE FROM postgate.files USING covered
                WHERE chat_id = :chat AND seq = ANY (seqs) RETURNING 1
            )
            SELECT (SELECT count(*) FROM texts) AS texts, (SELECT count(*) FROM files) AS files
        """)
        texts = files = 0
        for first in range(1, before, SPAN):
            end = min(first + SPAN, before)
            if self.event.sender is not None:
                await self._run(_UNQUOTE, first=first, end=end)
            [gone] = await self._run(deleting, first=first, end=end)
            texts, files = texts + gone.texts, files + gone.files
            advance(end - first)
        async with self._database.connection(None) as connection:
            if self.event.sender is None and not self.event.thread:
                files += (await connection.execute(_UPLOADS, self._values)).rowcount
            await outdate(connection, [self._values["chat"]])
        return texts, files

    async def _run(self, statement: TextClause, **more: object) -> Sequence[Any]:
        async with self._database.connection(None) as connection:
            result = await connection.execute(statement, self._values | more)
            return result.all() if result.returns_rows else ()
