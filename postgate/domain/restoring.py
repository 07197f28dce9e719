"""After a restore from backup: whatever was unfinished in it may have been finished since."""

from itertools import takewhile

from postgate.domain import events as e
from postgate.domain import phrases
from postgate.domain.abandoning import abandon_output, end_with_notice
from postgate.domain.chat import Chat
from postgate.domain.turns import MAX_MESSAGES

CAUSE = "the database was restored from a backup, and it may have run since"


def doubt_post(chat: Chat, id: str, restored_at: float) -> None:
    post = chat.post(id)
    if post.opened_at > restored_at or post.doubted_at >= restored_at:
        return
    if post.settled_at is not None:
        if post.watches:  # a sweep would take what was sent since for strays
            chat.record(e.CleanupAbandoned(id, "the database was restored from a backup"))
    elif max(post.due_at, chat.head.not_before) <= restored_at:
        chat.record(e.PostDoubted(id, max(post.opened_at, post.attempted_at)))


def end_turns(chat: Chat, restored_at: float) -> None:
    """Even an agent with no side effects is not run again: its answer may be in the chat."""
    for name in list(chat.head.threads):
        if (turn := chat.running_turn(name)) and turn.started_at > restored_at:
            continue
        while id := _running_or_next(chat, name, restored_at):
            # Writing to its posts could replace a whole answer by the fragment in the backup.
            abandon_output(chat, id, CAUSE)
            end_with_notice(chat, id, "failed", CAUSE, phrases.RESTORED)


def _running_or_next(chat: Chat, thread: str, restored_at: float) -> str | None:
    """Waiting messages become a turn, so that the audit shows them and /retry can run them."""
    if turn := chat.running_turn(thread):
        return turn.id
    waiting = chat.head.thread(thread).waiting[:MAX_MESSAGES]

    def joins(message: e.Waiting) -> bool:
        first = waiting[0]
        alike = (message.agent, message.route) == (first.agent, first.route)
        return alike and message.at <= restored_at

    if not (messages := tuple(takewhile(joins, waiting))):
        return None
    id = chat.new_id("t")
    chat.record(e.TurnStarted(id, thread, messages, owner=0))
    return id
