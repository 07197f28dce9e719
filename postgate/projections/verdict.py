"""Was the final response delivered? Answered from the projections alone."""

from msgspec import Struct
from sqlalchemy import select

from postgate.domain.requests import post_ids
from postgate.domain.text import storable
from postgate.projections import listing
from postgate.projections.finding import is_turn
from postgate.projections.views import PostInfo, TurnInfo, of_tenant, spoken
from postgate.store.database import Database
from postgate.store.tables import request_keys, requests

_LAST_WORDS = {"notice": "the notice that says so", "fragment": "the unfinished answer"}


class Verdict(Struct, frozen=True):
    id: str
    delivered: bool
    state: str  # a post's state; for a turn with no answer: running, silent, stopped or failed
    reason: str  # empty if delivered
    notes: list[str]
    turn: TurnInfo | None
    post: PostInfo | None

    @property
    def summary(self) -> str:
        return f"{self.state}: {self.reason}" if self.reason else self.state


async def delivered(database: Database, tenant: str | None, id: str) -> Verdict:
    if not is_turn(id):
        return await _of_post_or_request(database, tenant, id)
    turn = await listing.turns.get(database, tenant, id)
    last = await listing.posts.get(database, tenant, turn.post_id) if turn.post_id else None
    return _of_post(id, last, turn) if last and turn.outcome == "answered" else _of_turn(turn, last)


def reason_of(post: PostInfo) -> str:
    """Why a post is not delivered, with the time at which that will change."""
    if post.state == "delivered":
        return ""
    reason = post.reason
    if post.not_before:
        flood = f"flood control until {spoken(post.not_before)}"
        return flood if reason in ("", "flood control") else f"{reason}; {flood}"
    if post.retry_at:
        return f"{reason or 'its last call did not work'}; next try at {spoken(post.retry_at)}"
    if post.state == "pending" and not reason:
        if post.attempts:
            return "it is being written or sent"
        if post.due_at > post.opened_at:
            return f"due at {spoken(post.due_at)}"
        return "no call has been made for it yet"
    return reason


async def _of_post_or_request(database: Database, tenant: str | None, id: str) -> Verdict:
    # Requests first: one is deleted only after its post exists, so it cannot slip between the two.
    asked = select(requests.c.channel, requests.c.revises).where(
        (requests.c.id == storable(id)) | (requests.c.revises == storable(id)),
        of_tenant(requests, tenant),
    )
    unmoved = await database.rows(asked.order_by(requests.c.revises).limit(1))
    ids = post_ids(storable(id))
    found = await listing.posts.having(database, tenant, listing.posts.view.c.id.in_(ids))
    post = next((each for each in found if each.id == id), None)
    if unmoved and (unmoved[0].revises or not post):
        reason = f"no gateway with channel {unmoved[0].channel} has taken the request yet"
        return Verdict(id, False, "pending", reason, [], None, post)
    removed = select(request_keys.c.removed_as).where(
        request_keys.c.post_id == storable(id), of_tenant(request_keys, tenant)
    )
    if not post and (rows := await database.rows(removed.limit(1))) and (state := rows[0][0]):
        notes = ["It is no longer stored: it was erased, or removed by retention."]
        return Verdict(id, state == "delivered", state, "", notes, None, None)
    post = post or await listing.posts.get(database, tenant, id)
    turn = await listing.turns.get(database, tenant, post.turn_id) if post.turn_id else None
    file = next((each for each in found if each.state != "delivered"), None)
    if file and post.state == "delivered":
        reason = f"its file {file.id}: {reason_of(file)}"
        return Verdict(id, False, file.state, reason, _notes(file), None, post)
    return _of_post(id, post, turn)


def _of_post(id: str, post: PostInfo, turn: TurnInfo | None) -> Verdict:
    notes = _notes(post)
    if turn and turn.post_id == post.id and turn.outcome in ("failed", "stopped"):
        notes.append(f"It is not an answer: its turn {turn.id} {turn.outcome} ({turn.cause}).")
    return Verdict(id, post.state == "delivered", post.state, reason_of(post), notes, turn, post)


def _of_turn(turn: TurnInfo, last: PostInfo | None) -> Verdict:
    notes = _notes(last) if last else []
    if turn.outcome is None:
        reason = f"its run broke off: {turn.cause}" if turn.cause else "the agent is still working"
        if last and last.state not in ("pending", "delivered"):
            notes.append(f"Its text so far is {last.state}: {reason_of(last)}.")
        return Verdict(turn.id, False, "running", reason, notes, turn, last)
    if last:
        what = _LAST_WORDS.get(last.kind, "its last post").capitalize()
        why = f": {reason}" if (reason := reason_of(last)) else ""
        notes.insert(0, f"{what}, {last.id}, is {last.state}{why}.")
    reason = turn.cause or ("the agent chose not to answer" if turn.outcome == "silent" else "")
    return Verdict(turn.id, False, turn.outcome, reason, notes, turn, last)


def _notes(post: PostInfo) -> list[str]:
    notes = []
    if post.in_doubt:
        notes.append("A send has an unknown outcome, so the chat may show it.")
    if post.possible_repeat:
        notes.append("It was marked as a possible repeat, and the chat may show it twice.")
    if post.irremovable:
        notes.append(f"Leftover messages could not be removed: {', '.join(post.irremovable)}.")
    if post.receipt:
        notes.append(f"The platform reported it as {post.receipt}.")
    return notes
