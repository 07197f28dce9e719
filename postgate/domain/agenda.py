"""What a chat is waiting for, so that any process can find work and notice the dead."""

from typing import NamedTuple

from postgate.domain.chat import Chat
from postgate.domain.head import NEVER
from postgate.domain.planner import next_typing
from postgate.domain.turns import next_start

SEND, PREVIEW = "send", "preview"


class Entry(NamedTuple):
    queue: str
    owner: int  # the epoch of the process that is at it, or 0
    due_at: float = NEVER
    size: int = 0  # waiting messages


def turn_queue(agent: str, *, stalled: bool) -> str:
    return f"{'retry' if stalled else 'turn'}:{agent}"


def agent_of_queue(queue: str) -> str | None:
    return queue.partition(":")[2] if ":" in queue else None


def agenda_of(chat: Chat) -> tuple[Entry, ...]:
    """It needs no adapter, so it errs on the early side until a planner has had its say."""
    entries: dict[tuple[str, int], Entry] = {}
    for entry in (*_turns(chat), *_sending(chat)):
        if same := entries.get(entry[:2]):
            entry = Entry(*entry[:2], min(entry.due_at, same.due_at), entry.size + same.size)
        entries[entry[:2]] = entry
    return tuple(entries.values())


def _sending(chat: Chat) -> list[Entry]:
    if attempt := chat.call_in_flight():
        return [Entry(SEND, attempt.owner)]
    outbox = chat.outbox()
    times = (max(post.queued_at or 0.0, post.retry_at, post.attempted_at) for post in outbox)
    due_at = chat.lane.send_after or min(min(times, default=NEVER), next_typing(chat, 0.0)[1])
    if chat.starved:
        due_at = min(due_at, chat.now)
    if due_at >= NEVER:
        return []
    queue = SEND if chat.starved or any(post.urgent for post in outbox) else PREVIEW
    return [Entry(queue, 0, max(due_at, chat.head.not_before, chat.lane.free_at))]


def _turns(chat: Chat) -> list[Entry]:
    entries = []
    for name, thread in chat.head.threads.items():
        turn, size = chat.running_turn(name), len(thread.waiting)
        if turn and turn.owner:
            entries.append(Entry(turn_queue(turn.agent, stalled=False), turn.owner, size=size))
        elif start := next_start(chat, name):
            queue = turn_queue(start.message.agent, stalled=start.stalled)
            entries.append(Entry(queue, 0, max(start.due_at, chat.lane.turn_after), size))
    return entries
