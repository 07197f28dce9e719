"""The small part of a chat's state that every decision needs, as a function of its events."""

from collections.abc import Iterable

from msgspec import Struct, convert, field
from msgspec.structs import replace

from postgate.domain import events as e

NEVER = 4e9  # a Unix time, since JSON has no infinity
KEPT_HOLDS = 32
KEPT_LAPSES = 64

Hold = tuple[float, float]


class Thread(Struct, frozen=True, omit_defaults=True):
    turn: str | None = None
    waiting: tuple[e.Waiting, ...] = ()


_IDLE = Thread()


class Head(Struct, frozen=True, omit_defaults=True):
    threads: dict[str, Thread] = field(default_factory=dict)  # the busy ones only
    group: bool = False
    heard_at: float = 0.0
    bot_streak: int = 0  # messages from bots since a person last wrote
    not_before: float = 0.0
    paused_at: float | None = None
    holds: tuple[Hold, ...] = ()  # flood waits and pauses, which deadlines do not count
    told: dict[str, float] = field(default_factory=dict)  # topic: until when not to repeat it
    lapsed: tuple[str, ...] = ()  # threads where a prompt lapsed since the last response
    erased_before: int = 0  # the latest erasure's event

    def thread(self, thread: str) -> Thread:
        return self.threads.get(thread) or _IDLE


def evolve(head: Head, record: e.Record) -> Head:
    match event := record.event:
        case e.PostEvent():
            return _told(head, event, record.at) if isinstance(event, e.PostOpened) else head
        case e.MessageReceived():
            return _received(head, event, record)
        case e.RetryAsked():
            return _with_waiting(head, event.thread, event.messages)
        case e.WaitingCancelled():
            thread = head.thread(event.thread)
            rest = tuple(each for each in thread.waiting if event.sender not in (None, each.sender))
            return _with_thread(head, event.thread, Thread(thread.turn, rest))
        case e.TurnStarted():
            rest = head.thread(event.thread).waiting[len(event.messages) :]
            return _with_thread(head, event.thread, Thread(event.turn, rest))
        case e.TurnEnded():
            return _with_thread(head, event.thread, Thread(None, head.thread(event.thread).waiting))
        case e.PromptClosed() | e.DecisionRefused():
            others = tuple(thread for thread in head.lapsed if thread != event.thread)
            unanswered = isinstance(event, e.PromptClosed) and not event.by
            lapsed = (*others, event.thread) if unanswered else others
            return replace(head, lapsed=lapsed[-KEPT_LAPSES:])
        case e.FloodWaitImposed():
            holds = _with_hold(head.holds, (record.at, event.until))
            return replace(head, not_before=max(head.not_before, event.until), holds=holds)
        case e.ChannelPaused():
            return replace(head, paused_at=record.at)
        case e.ChannelResumed() if head.paused_at:
            holds = _with_hold(head.holds, (head.paused_at, record.at))
            return replace(head, paused_at=None, holds=holds)
        case e.ContentErased():
            return replace(head, erased_before=record.seq)
        case e.HistoryRemoved():
            return convert(event.head, Head)
    return head


def held_s(holds: Iterable[Hold], since: float, until: float) -> float:
    return sum(max(0.0, min(end, until) - max(start, since)) for start, end in _merged(holds))


def _merged(holds: Iterable[Hold]) -> list[Hold]:
    merged: list[Hold] = []
    for start, end in sorted(holds):
        # The moment between two waits, in which the second was learned of, belongs to them.
        if merged and start <= merged[-1][1] + 2:
            merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
        else:
            merged.append((start, end))
    return merged


def _with_hold(holds: tuple[Hold, ...], hold: Hold) -> tuple[Hold, ...]:
    *earlier, latest = _merged((*holds, hold))
    longest = sorted(earlier, key=lambda each: each[0] - each[1])[:KEPT_HOLDS]
    return (*sorted(longest), latest)


def _told(head: Head, event: e.PostOpened, at: float) -> Head:
    if not event.topic:
        return head
    told = {topic: until for topic, until in head.told.items() if until > at}
    return replace(head, told={**told, event.topic: at + event.topic_s})


def _received(head: Head, event: e.MessageReceived, record: e.Record) -> Head:
    streak = head.bot_streak + 1 if event.from_bot else 0
    head = replace(head, group=not event.direct, heard_at=record.at, bot_streak=streak)
    if event.use != "turn":
        return head
    message = e.Waiting(
        record.seq,
        event.message_id,
        event.sender,
        record.at,
        event.agent,
        event.route,
        event.hold_s,
    )
    return _with_waiting(head, event.thread, (message,))


def _with_waiting(head: Head, name: str, messages: tuple[e.Waiting, ...]) -> Head:
    thread = head.thread(name)
    return _with_thread(head, name, Thread(thread.turn, thread.waiting + messages))


def _with_thread(head: Head, name: str, thread: Thread) -> Head:
    threads = {**head.threads, name: thread}
    if not (thread.turn or thread.waiting):
        del threads[name]
    return replace(head, threads=threads)
