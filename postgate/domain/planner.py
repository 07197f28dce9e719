"""Choosing a chat's next call: one at a time, in order, within its waits and paces."""

from collections.abc import Sequence
from itertools import zip_longest
from operator import attrgetter
from typing import NamedTuple, Protocol

from msgspec import Struct
from msgspec.structs import replace

from postgate.domain import events as e
from postgate.domain import layout, pacing, phrases, posting
from postgate.domain.chat import Chat
from postgate.domain.content import PLACEHOLDER, Content
from postgate.domain.head import NEVER, Hold, held_s
from postgate.domain.ids import attempt_key
from postgate.domain.means import Means
from postgate.domain.moves import Move, next_move
from postgate.domain.platform import Destination
from postgate.domain.post import Doubt, Post, Watch
from postgate.domain.turn import Turn

TYPING_AFTER_S = 0.3  # an answer that comes sooner needs no hint, and would wait behind one
TYPING_TIMEOUT_S = 2.0

_CONVERSATION_ORDER, _LAST_TRIED = attrgetter("due_at", "position"), attrgetter("attempted_at")


class Call(Struct, frozen=True):
    """A recorded attempt, with all that is needed to make it."""

    attempt: e.AttemptStarted
    to: Destination
    content: Content
    lost: Doubt | Watch | None = None  # what a look is for


class Typing(NamedTuple):
    to: Destination


class Render(NamedTuple):
    """A post too long to lay out in passing. Plan again once it is rendered."""

    post: Post


class Gate(Protocol):
    """What the planner needs to know of the whole channel."""

    @property
    def holds(self) -> tuple[Hold, ...]: ...

    def ready_at(self, *, urgent: bool, edit: bool = False) -> float:
        """When the account can take another call."""


def plan(chat: Chat, means: Means, me: int, gate: Gate) -> Call | Typing | Render | None:
    """Record the next attempt and return it. With none due, note when to look again."""
    outbox = chat.outbox()
    if not (outbox or chat.head.threads) or chat.call_in_flight():
        return None
    if _expire(chat, outbox, means, gate):
        outbox = chat.outbox()
    urgent = any(post.urgent for post in outbox)
    if chat.now < (ready_at := _ready_at(chat, means, urgent=urgent)):
        _look_again(chat, ready_at)
        return None
    if chat.now < gate.ready_at(urgent=urgent):
        return None
    if heavy := layout.first_heavy(outbox):
        _look_again(chat, chat.now + 30)
        return Render(heavy)

    seq = chat.seq
    move = _choose(chat, outbox, means, me, gate)
    for post in outbox:
        if post.replaces:
            posting.remove_replaced(chat, post.id)
    if isinstance(move, Move):
        return _start(chat, move, means, me)
    if chat.seq > seq:  # what was decided on the way may have freed other posts
        return plan(chat, means, me, gate)
    turn, typing_at = next_typing(chat, means.abilities.typing_lasts_s if means.typing else NEVER)
    if turn and means.typing and chat.now >= typing_at:
        chat.lane = replace(chat.lane, free_at=chat.now + TYPING_TIMEOUT_S, typed_at=chat.now)
        return Typing(Destination(chat.ref.chat, turn.thread, context=chat.lane.context))
    _look_again(chat, min(move, typing_at) if means.typing else move)
    return None


def next_typing(chat: Chat, lasts_s: float) -> tuple[Turn | None, float]:
    """The turn whose agent is working with nothing to show for it, and when a hint is due."""
    for turn in chat.running_turns():
        if turn.owner and not turn.open_prompts and not turn.current("answer"):
            if chat.lane.typed_at < turn.started_at:
                return turn, turn.started_at + TYPING_AFTER_S
            return turn, chat.lane.typed_at + lasts_s * 0.9
    return None, NEVER


def _look_again(chat: Chat, at: float) -> None:
    chat.lane = replace(chat.lane, send_after=at)


def _ready_at(chat: Chat, means: Means, *, urgent: bool) -> float:
    at = max(chat.head.not_before, chat.lane.free_at)
    for pace, whole_at in zip(means.paces(group=chat.head.group), chat.lane.paces, strict=False):
        at = max(at, pacing.ready_at(pace, whole_at, urgent=urgent))
    return at


def _expire(chat: Chat, outbox: Sequence[Post], means: Means, gate: Gate) -> bool:
    before, deadline_s = chat.seq, means.settings.deadline_s
    overdue_before = chat.now - deadline_s
    for post in [post for post in outbox if post.wanted_at <= overdue_before]:
        since = post.wanted_at if post.unsettled else max(post.wanted_at, post.settled_at or 0)
        age_s = chat.now - since
        if age_s < deadline_s or not (post.final or post.ended):
            continue
        if age_s - held_s(chat.head.holds + gate.holds, since, chat.now) < deadline_s:
            continue
        if not post.unsettled:
            chat.record(e.CleanupAbandoned(post.id, "the deadline passed"))
            continue
        reason = "not shown before its deadline" + (f": {post.reason}" if post.reason else "")
        chat.record(e.PostEnded(post.id, "expired", reason))
        if post.kind == "answer":
            posting.tell_once(chat, post.thread, "expired", phrases.EXPIRED, deadline_s)
    return chat.seq > before


def _choose(chat: Chat, outbox: Sequence[Post], means: Means, me: int, gate: Gate) -> Move | float:
    """The most pressing move that keeps the order of creates, or when there may be one."""
    moves: dict[str, Move | float] = {}

    def move_of(post: Post) -> Move | float:
        if post.id not in moves:
            moves[post.id] = next_move(chat, post.id, means, me)
        return moves[post.id]

    wait = NEVER
    urgent = [post for post in outbox if post.urgent]
    casual = [] if len(urgent) == len(outbox) else [post for post in outbox if not post.urgent]
    for post in (*urgent, *sorted(casual, key=_LAST_TRIED)):
        if not post.urgent:
            casual_at = max(_ready_at(chat, means, urgent=False), gate.ready_at(urgent=False))
            if chat.now < casual_at:
                return min(wait, casual_at)
        move = move_of(post)
        if isinstance(move, Move) and move.starts_a_message:
            move = next(
                first
                for other in sorted(outbox, key=_CONVERSATION_ORDER)
                if other.thread == post.thread
                and isinstance(first := move_of(other), Move)
                and (first.starts_a_message or _has_parts_to_come(chat.post(other.id)))
            )
        if isinstance(move, Move):
            ready_at = gate.ready_at(urgent=post.urgent, edit=move.action == "edit")
            ready_at = max(ready_at, chat.post(move.post).retry_at)
            if chat.now >= ready_at:
                return move
            move = ready_at
        wait = min(wait, move)
    return wait


def _has_parts_to_come(post: Post) -> bool:
    """Its edits come before those creates, and so before the creates of any later post."""
    last = len(post.digests or ()) - 1
    return post.final and post.unsettled and last >= 0 and post.part(last).message_id is None


def _start(chat: Chat, move: Move, means: Means, me: int) -> Call:
    post, lost = chat.post(move.post), move.about
    number = post.attempts + 1
    same_key = lost and (move.trigger == "repeat" or move.action == "look")
    attempt = e.AttemptStarted(
        post.id,
        number,
        move.action,
        owner=me,
        key=lost.key if lost and same_key else attempt_key(post.id, number, chat.now),
        quiet_s=means.abilities.quiet_s,
        part=move.part,
        revision=move.revision,
        digest=move.digest,
        message_id=move.message_id,
        trigger="retry" if move.trigger == "due" and post.failures else move.trigger,
        about=lost.number if lost else 0,
    )
    if means.abilities.edits_previews_only and move.action in ("create", "edit"):
        attempt = replace(attempt, seals=not _content(post, attempt, means, marked=False).streaming)
    chat.record(attempt)
    paces = zip_longest(means.paces(group=chat.head.group), chat.lane.paces)
    spent = tuple(pacing.spend(pace, at or 0.0, chat.now) for pace, at in paces if pace)
    chat.lane = replace(chat.lane, paces=spent)

    reply_to = post.reply_to if move.part == 0 else ""
    to = Destination(chat.ref.chat, post.thread, reply_to, _context(chat, attempt, means))
    if lost and move.action == "look":
        sought = next(each for each in post.lost if each.attempt.number == lost.number)
        return Call(
            attempt, to, _content(post, lost, means, marked=lost.trigger == "resend"), sought
        )
    if move.action in ("create", "edit"):
        marked = move.trigger == "resend" or post.part(move.part).marked
        return Call(attempt, to, _content(post, attempt, means, marked=marked))
    return Call(attempt, to, PLACEHOLDER)


def _context(chat: Chat, attempt: e.AttemptStarted, means: Means) -> str:
    """Where replies belong to one message so do their keys, and a repeat must stay with it."""
    lane = chat.lane
    if not (attempt.action == "create" and means.abilities.reply_quota):
        return lane.context
    if lane.keyed[0] != attempt.key:
        chat.lane = replace(lane, keyed=(attempt.key, lane.context))
    return chat.lane.keyed[1]


def _content(post: Post, attempt: e.AttemptStarted, means: Means, *, marked: bool) -> Content:
    parts = layout.render(post, attempt.revision, means)
    # Fewer parts than were recorded can only mean that the limit has been raised since.
    content = parts[attempt.part] if attempt.part < len(parts) else PLACEHOLDER
    return layout.dressed(
        content, replace(post.part(attempt.part), marked=marked), means.abilities.text
    )
