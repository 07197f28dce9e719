"""Ending work from outside, with no agent or platform at hand: for an erasure, or a restore."""

from postgate.domain import events as e
from postgate.domain import posting, prompts
from postgate.domain.chat import Chat


def abandon_post(chat: Chat, id: str, reason: str, by: str = "") -> bool:
    """No call that needs its content follows. False if it had ended already."""
    post = chat.post(id)
    if post.settled_at is None:
        chat.record(e.PostEnded(id, "cancelled", reason, by))
    if post.watches:
        chat.record(e.CleanupAbandoned(id, reason))
    return post.settled_at is None


def abandon_output(chat: Chat, id: str, reason: str, by: str = "") -> None:
    """Of a turn that is about to be ended."""
    prompts.lapse_open(chat, id)
    turn = chat.turn(id)
    posts = [each.post for each in (*turn.posts, *turn.spare)]
    for post in filter(None, (*posts, turn.notice)):
        abandon_post(chat, post, reason, by)


def end_with_notice(chat: Chat, id: str, outcome: e.TurnOutcome, cause: str, text: str) -> None:
    thread = chat.turn(id).thread
    notice = posting.tell(chat, thread, text.replace("{reference}", id), turn=id)
    chat.record(e.TurnEnded(id, thread, outcome, notice, cause))
