"""The projection rows of a post or turn. Live commits and rebuilds both come through here."""

from msgspec import Struct, field

from postgate.domain.chat import Subject
from postgate.domain.post import Post
from postgate.domain.turn import Turn


class TurnRow(Struct):
    id: str
    chat_id: str
    thread: str
    position: int
    agent: str
    sender: str
    messages: list[int]
    runs: int
    used_tools: bool
    outcome: str | None
    cause: str
    post_id: str | None
    received_at: float
    started_at: float
    ended_at: float | None


class PostRow(Struct):
    id: str
    chat_id: str
    thread: str
    turn_id: str | None
    kind: str
    state: str
    reason: str
    in_doubt: bool
    possible_repeat: bool
    receipt: str
    attempts: int
    message_ids: list[str]
    irremovable: tuple[str, ...]
    opened_at: float
    due_at: float
    retry_at: float | None
    settled_at: float | None


class OutboxRow(Struct):
    post_id: str
    chat_id: str
    queued_at: float | None  # None removes the row
    position: int


class Rows(Struct, omit_defaults=True):
    """The argument of the SQL function `project`."""

    turns: list[TurnRow] = field(default_factory=list)
    posts: list[PostRow] = field(default_factory=list)
    outbox: list[OutboxRow] = field(default_factory=list)

    def add(self, chat_id: str, before: Subject | None, after: Subject | None) -> None:
        """Add the rows that have changed."""
        if isinstance(after, Turn):
            turn = _turn_row(chat_id, after)
            if not isinstance(before, Turn) or turn != _turn_row(chat_id, before):
                self.turns.append(turn)
        elif isinstance(after, Post):
            post = _post_row(chat_id, after)
            if not isinstance(before, Post) or post != _post_row(chat_id, before):
                self.posts.append(post)
            was = (before.queued_at, before.position) if isinstance(before, Post) else (None, 0)
            now = (after.queued_at, after.position)
            if now != was and not (now[0] is None and was[0] is None):
                self.outbox.append(OutboxRow(after.id, chat_id, *now))


def _turn_row(chat_id: str, turn: Turn) -> TurnRow:
    ended, broke = turn.ended, None if turn.owner else turn.last_break
    texts = (each.post for each in reversed(turn.posts + turn.spare) if each.kind == "answer")
    return TurnRow(
        id=turn.id,
        chat_id=chat_id,
        thread=turn.thread,
        position=turn.position,
        agent=turn.agent,
        sender=turn.messages[-1].sender,
        messages=[message.seq for message in turn.messages],
        runs=turn.runs,
        used_tools=turn.used_tools,
        outcome=ended.outcome if ended else None,
        cause=ended.cause if ended else broke.cause if broke else "",
        post_id=ended.post if ended else next(texts, None),
        received_at=turn.messages[0].at,
        started_at=turn.started_at,
        ended_at=turn.ended_at,
    )


def _post_row(chat_id: str, post: Post) -> PostRow:
    state, settled = post.state, post.settled_at is not None
    reason = "" if state == "delivered" else post.reason
    return PostRow(
        id=post.id,
        chat_id=chat_id,
        thread=post.thread,
        turn_id=post.turn,
        kind=post.kind,
        state=state,
        reason="withdrawn" if state == "cancelled" and post.withdrawn else reason,
        in_doubt=post.in_doubt,
        possible_repeat=any(part.marked for part in post.parts),
        receipt=post.receipt,
        attempts=post.attempts,
        # Listing them at every attempt would be quadratic in a post's length.
        message_ids=[part.message_id for part in post.parts if part.message_id] if settled else [],
        irremovable=post.irremovable,
        opened_at=post.opened_at,
        due_at=post.due_at,
        retry_at=None if settled else post.retry_at or None,
        settled_at=post.settled_at,
    )
