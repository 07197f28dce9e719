"""Starting, interrupting and ending turns."""

from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple

from postgate.domain import events as e
from postgate.domain import phrases, posting, prompts
from postgate.domain.chat import Chat
from postgate.domain.composing import quoted
from postgate.domain.markdown import with_note
from postgate.domain.means import Means
from postgate.domain.reports import backoff_s
from postgate.domain.turn import Turn

MAX_RERUNS = 3
MAX_MESSAGES = 200  # in one turn; the rest make the next
UNREACHABLE_NOTICE_S = 5.0


class Start(NamedTuple):
    message: e.Waiting
    due_at: float
    stalled: bool = False  # its agent could not be reached
    suspect: bool = False  # its process has died more than once


def next_start(chat: Chat, thread: str) -> Start | None:
    """The run that this conversation is waiting for, if any."""
    if turn := chat.running_turn(thread):
        if turn.owner or not (broke := turn.last_break):
            return None
        suspect = turn.crashes >= MAX_RERUNS - 1 and broke.why == "crashed"
        return Start(turn.messages[0], broke.retry_at, broke.why == "unreachable", suspect)
    if waiting := chat.head.thread(thread).waiting:
        last = waiting[-1]
        return Start(waiting[0], last.at + last.hold_s if last.hold_s else waiting[0].at)
    return None


def start(chat: Chat, thread: str, means: Means, me: int) -> Turn:
    if turn := chat.running_turn(thread):
        if turn.checkpoint is None:
            prompts.lapse_open(chat, turn.id)
        chat.record(e.RunStarted(turn.id, me))
        return chat.turn(turn.id)
    id = chat.new_id("t")
    chat.record(e.TurnStarted(id, thread, _next_messages(chat, thread, means), me))
    return chat.turn(id)


def _next_messages(chat: Chat, thread: str, means: Means) -> tuple[e.Waiting, ...]:
    waiting = chat.head.thread(thread).waiting[:MAX_MESSAGES]
    first = waiting[0]
    alike = tuple(takewhile(lambda m: (m.agent, m.route) == (first.agent, first.route), waiting))
    if means.settings.busy != "queue":
        return alike
    count = 1
    while count < len(alike) and continues_paste(
        alike[count - 1], alike[count].sender, alike[count].at
    ):
        count += 1
    return alike[:count]


def continues_paste(previous: e.Waiting, sender: str, at: float) -> bool:
    return previous.hold_s > 0 and previous.sender == sender and at <= previous.at + previous.hold_s


def obstacle(turn: Turn, now: float, means: Means, *, may_rerun: bool) -> tuple[str, str] | None:
    """Why a turn that has been picked up again must not run: the cause, and what to say."""
    if not (broke := turn.last_break):
        return None
    if broke.why == "unreachable" and now - turn.started_at > means.settings.deadline_s:
        return f"the agent was not reached before the deadline: {broke.cause}", phrases.FAILED
    resumable = turn.checkpoint is not None
    if turn.interruptions and not (resumable or may_rerun):
        return f"interrupted, and not run again: {broke.cause}", phrases.INTERRUPTED
    if (turn.crashes if resumable else turn.interruptions) > MAX_RERUNS:
        text = phrases.INTERRUPTED if resumable else phrases.FAILED
        return f"set aside after {turn.interruptions} interruptions: {broke.cause}", text
    if turn.interruptions > 10 * MAX_RERUNS:
        return f"it could not be resumed: {broke.cause}", phrases.INTERRUPTED
    return None


def release(chat: Chat, id: str, why: e.Break, cause: str, wait_s: float = 0.0) -> None:
    """Hand the turn back, for whichever process finds it next."""
    turn = chat.turn(id)
    pause_s = max(wait_s, backoff_s(turn.runs - 1)) if why in ("unreachable", "broke") else 0.0
    chat.record(e.RunEnded(id, why, cause, round(chat.now + pause_s, 3)))
    if why == "unreachable" and (turn.notice is None or chat.post(turn.notice).withdrawn):
        notice = posting.open_post(
            chat, "notice", turn.thread, turn=id, delay_s=UNREACHABLE_NOTICE_S
        )
        posting.revise(chat, notice, phrases.UNREACHABLE)
        chat.record(e.TurnPosted(id, notice, "notice"))


def interrupt(
    chat: Chat, id: str, why: e.Break, cause: str, means: Means, *, may_rerun: bool
) -> None:
    """A run broke off. If no other may follow, the person is told now."""
    release(chat, id, why, cause)
    if found := obstacle(chat.turn(id), chat.now, means, may_rerun=may_rerun):
        fail(chat, id, means, *found)


def start_over(chat: Chat, id: str, cause: str) -> None:
    """A run broke off for good, and the next one begins from nothing."""
    chat.record(e.CheckpointSaved(id))
    release(chat, id, "broke", cause)


def cut_short(chat: Chat) -> Iterator[Turn]:
    """The turns that this commit ends, and whose work may be going on at their agent."""
    for record in chat.records:
        match record.event:
            case e.TurnEnded(turn=id, outcome="stopped" | "failed") if chat.turn(id).checkpoint:
                yield chat.turn(id)


def take_over_turns(chat: Chat, dead: int) -> None:
    for turn in list(chat.running_turns()):
        if turn.owner == dead:
            release(chat, turn.id, "crashed", "its process stopped")


def finish(chat: Chat, id: str, means: Means, *, silent: bool) -> None:
    """The agent is done. Its last text is its answer."""
    turn = chat.turn(id)
    texts = (chat.post(each.post) for each in reversed(turn.posts) if each.kind == "answer")
    answer = next((post for post in texts if not post.withdrawn), None)
    if answer and not (silent and answer.id != turn.current("answer")):
        _end(chat, turn, means, "answered", answer.id)
    elif turn.files:
        _end(chat, turn, means, "answered", [*turn.files.values()][-1])
    elif silent:
        _end(chat, turn, means, "silent", None)
    else:
        fail(chat, id, means, "the agent ended without an answer", phrases.EMPTY)


def fail(chat: Chat, id: str, means: Means, cause: str, text: str) -> None:
    """Tell the person once: under the fragment if there is one, else in a notice."""
    turn, text = chat.turn(id), text.replace("{reference}", id)
    if post := _fragment(chat, turn):
        posting.revise(chat, post, with_note(chat.post(post).text, f"Interrupted. {text}"))
    else:
        reply_to = quoted(chat, turn, "notice")
        post = posting.open_post(chat, "notice", turn.thread, turn=id, reply_to=reply_to)
        posting.revise(chat, post, text)
    _end(chat, turn, means, "failed", post, cause)


def stop(chat: Chat, id: str, means: Means, by: str) -> None:
    """Takes effect with this commit. The process that runs the turn can add nothing after it."""
    turn = chat.turn(id)
    if post := _fragment(chat, turn):
        posting.revise(chat, post, with_note(chat.post(post).text, phrases.STOPPED_MARK))
    for each in (*turn.posts, *turn.spare):
        if each.kind == "progress" and chat.post(each.post).unsettled:
            chat.record(e.PostEnded(each.post, "cancelled", "its turn was stopped", by))
    _end(chat, turn, means, "stopped", post, f"stopped by {by}")


def _fragment(chat: Chat, turn: Turn) -> str | None:
    """The text that was being written, by this run or by one that this run has not caught up."""
    for each in (*turn.posts[-1:], *turn.spare[-1:]):
        post = chat.post(each.post)
        if each.kind == "answer" and not post.final and not post.withdrawn:
            return post.id
    return None


def _end(
    chat: Chat, turn: Turn, means: Means, outcome: e.TurnOutcome, last: str | None, cause: str = ""
) -> None:
    prompts.lapse_open(chat, turn.id)
    if turn.notice:
        posting.withdraw(chat, turn.notice)
    bubbles = []
    for each in (*turn.posts, *turn.spare):
        if each.kind == "progress":
            bubbles.append(each.post)
            posting.revise(chat, each.post, moot=True)
        elif each.kind == "answer" and each in turn.spare and each.post != last:
            # An earlier run's words stand only if this run has none to put in their place.
            stands = outcome in ("failed", "stopped") and not turn.posts
            posting.revise(chat, each.post, None if stands else "")
    removable = tuple(bubbles) if means.settings.progress == "remove" and means.delete else ()
    if last:
        posting.revise(chat, last, replaces=removable)
        posting.remove_replaced(chat, last)
    elif outcome == "silent":
        for bubble in removable:
            posting.withdraw(chat, bubble)
    chat.record(e.TurnEnded(turn.id, turn.thread, outcome, last, cause))
