"""Recording how a call ended."""

from itertools import islice

from msgspec.structs import replace

from postgate.domain import events as e
from postgate.domain import posting
from postgate.domain.chat import Chat, Key
from postgate.domain.ids import post_of_key
from postgate.domain.inbound import Receipt
from postgate.domain.means import Means
from postgate.domain.outcomes import (
    Accepted,
    Looked,
    NotSent,
    Result,
    Throttled,
    Unknown,
    identity_of,
)
from postgate.domain.post import Post


def backoff_s(failures: int) -> float:
    """Short, so that work resumes within seconds, until it has failed for many minutes."""
    return 60.0 if failures > 200 else min(4.0, 0.25 * 2.0**failures)


def report(chat: Chat, attempt: e.AttemptStarted, result: Result, means: Means) -> None:
    post = chat.post(attempt.post)
    note_wait(chat, result)
    _rest(chat, means)
    late = post.attempt is None or post.attempt.number != attempt.number
    fresh = True
    if isinstance(result, Accepted) and attempt.action in ("create", "placeholder"):
        fresh = chat.claim(_sent(result.message_id))
        chat.lane = replace(chat.lane, created_at=chat.now)
    elif isinstance(result, Looked):
        # A message that belongs to another post is never adopted or deleted.
        claimed = (id for id in result.copies if chat.claim(_sent(id)))
        # After a restore, a second copy may be that of a post which the log has lost.
        most = 0 if late else None if post.unrecorded_since is None else 1
        copies = tuple(islice(claimed, most))
        litter = tuple(id for id in result.litter if chat.claim(_sent(id)))
        result = replace(result, copies=copies, litter=litter)
    if late:
        chat.record(e.LateReportNoted(post.id, attempt, result, fresh))
    else:
        retry_at = chat.now + backoff_s(post.failures) if _must_back_off(post, result) else 0.0
        chat.record(e.AttemptEnded(post.id, attempt.number, result, retry_at))
    posting.remove_replaced(chat, post.id)


def note_receipt(chat: Chat, receipt: Receipt) -> None:
    """Receipts come in any order, and may overtake the reply to the create itself."""
    sent = _sent(receipt.message_id)
    known = chat.claimant(sent)
    if known and receipt.status == "sent":
        return
    keyed = None if known or not receipt.key else chat.find_post(post_of_key(receipt.key))
    # Only a failure is worth a guess, and it counts only if the call returns that very id.
    unkeyed_failure = receipt.status == "failed" and not receipt.key
    calling = (post.id for post in chat.outbox() if post.attempt and unkeyed_failure)
    id = known or (keyed.id if keyed else next(calling, None))
    if id and chat.claim(Key("receipt", f"{receipt.status} {receipt.message_id}")):
        key = receipt.key if keyed and chat.claim(sent) else ""
        chat.record(e.ReceiptNoted(id, receipt.message_id, receipt.status, key, receipt.detail))


def report_typing(chat: Chat, result: Result, means: Means) -> None:
    note_wait(chat, result)
    chat.lane = replace(chat.lane, free_at=0.0, send_after=0.0)
    _rest(chat, means)


def note_wait(chat: Chat, result: Result) -> None:
    if isinstance(result, Throttled | Unknown | Looked) and result.wait_s > 0:
        chat.record(e.FloodWaitImposed(round(chat.now + result.wait_s, 3)))


def take_over_lane(chat: Chat, dead: int) -> None:
    """An attempt whose process is gone is unknown, never failed: it may well have landed."""
    for post in chat.unresolved():
        if post.attempt and post.attempt.owner == dead:
            result = Unknown("its process stopped before it recorded the outcome")
            chat.record(e.AttemptEnded(post.id, post.attempt.number, result))


def _rest(chat: Chat, means: Means) -> None:
    """Space calls from the reply, since the platform may have seen the request at any time."""
    paces = means.paces(group=chat.head.group)
    if paces and paces[0].burst == 1:
        chat.lane = replace(chat.lane, free_at=chat.now + paces[0].interval_s)


def _must_back_off(post: Post, result: Result) -> bool:
    match result:
        case Looked(extent="partial") if not result.wait_s:
            cursors = {each.cursor for each in post.lost}
            return not result.cursor or result.cursor in cursors
        case Unknown():
            # The first look for a lost create is made at once.
            return not (post.attempt and post.attempt.action == "create" and post.doubt is None)
        case Throttled():
            return result.wait_s <= 0
    return isinstance(result, NotSent)


def _sent(message_id: str) -> Key:
    return Key("sent", identity_of(message_id))
