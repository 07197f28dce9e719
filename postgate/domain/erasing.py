"""What an erasure does to a chat's state. The store then deletes the content before its event."""

from collections.abc import Collection
from typing import NamedTuple

from postgate.domain import events as e
from postgate.domain import phrases
from postgate.domain.abandoning import abandon_output, end_with_notice
from postgate.domain.chat import Chat
from postgate.domain.post import ERASED


class Boundary(NamedTuple):
    seq: int  # of the erasure's event
    stopped_turns: int


def erase(chat: Chat, event: e.ContentErased, threads: Collection[str]) -> Boundary:
    """`threads` are those known to hold some of it.

    Each begins afresh, since an agent's session, and its answers to others, may hold it too.
    """
    busy = [name for name in chat.head.threads if name in threads or _concerns(chat, name, event)]
    running = [turn.id for name in busy if (turn := chat.running_turn(name))]
    for name in busy:
        if any(event.sender in (None, each.sender) for each in chat.head.thread(name).waiting):
            chat.record(e.WaitingCancelled(name, event.by, event.sender))
    for id in running:
        abandon_output(chat, id, ERASED, event.by)
    chat.record(event)
    boundary = Boundary(chat.seq, len(running))
    for id in running:
        end_with_notice(chat, id, "stopped", f"erased by {event.by}", phrases.ERASED)
    for name in sorted({*threads, *busy}):
        chat.record(e.ConversationBegun(name, event.by))
    return boundary


def _concerns(chat: Chat, thread: str, event: e.ContentErased) -> bool:
    if event.sender is None:
        return event.thread in (None, thread)
    turn = chat.running_turn(thread)
    messages = chat.head.thread(thread).waiting + (turn.messages if turn else ())
    return any(each.sender == event.sender for each in messages)
