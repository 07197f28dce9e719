"""The next call that narrows the difference between what one post shows and what it should."""

from msgspec import Struct

from postgate.domain import events as e
from postgate.domain import ladder, layout
from postgate.domain.chat import Chat
from postgate.domain.head import NEVER
from postgate.domain.ids import attempt_key
from postgate.domain.means import Means
from postgate.domain.outcomes import Unknown
from postgate.domain.post import ERASED, RESTORED, WINDOW_CLOSED, Part, Post, Watch

KEPT_EDITS = 3


class Move(Struct, frozen=True):
    post: str
    action: e.Action
    part: int = 0
    revision: int = 0
    digest: str = ""
    message_id: str = ""
    trigger: e.Trigger = "due"
    about: e.AttemptStarted | None = None

    @property
    def starts_a_message(self) -> bool:
        return self.action == "create" and self.about is None


def next_move(chat: Chat, id: str, means: Means, me: int) -> Move | float:
    """A move, or the time to ask again. Decisions that need no call are recorded on the way."""
    if (post := chat.post(id)).erased and post.unsettled:  # retried while it was being erased
        chat.record(e.PostEnded(id, "cancelled", ERASED))
    waits = []
    for step in (_settle, _show, _tidy):
        move = step(chat, chat.post(id), means, me)
        if isinstance(move, Move):
            return move
        waits.append(move)
    return min(waits)


def _settle(chat: Chat, post: Post, means: Means, me: int) -> Move | float:
    doubt = post.doubt
    if not (doubt and post.unsettled):
        return NEVER
    lost = doubt.attempt
    digests = _laid_out(chat, post, means)
    wanted = lost.part < len(digests) and not _too_late(post)
    editable = means.rewrites and not post.revisions[-1].file
    restored = post.unrecorded_since is not None
    rung = ladder.next_rung(
        doubt, means, chat.now, me, wanted=wanted, editable=editable, restored=restored
    )
    match rung:
        case "repeat":
            return Move(post.id, "create", lost.part, lost.revision, lost.digest, "", rung, lost)
        case "resend":
            revision, digest = len(post.revisions), digests[lost.part]
            return Move(post.id, "create", lost.part, revision, digest, "", rung, lost)
        case "look" | "placeholder":
            return Move(post.id, rung, lost.part, about=lost)
        case "fill" | "fill_marked" | "abandon" | "hold":
            chat.record(e.DoubtDecided(post.id, rung))
            return NEVER
    return rung


def _too_late(post: Post) -> bool:
    """A bubble or prompt that has not appeared by the end of its turn is of no use to anyone."""
    if post.kind == "progress" and not post.previews:
        return not post.visible and not post.withdrawn  # a refused bubble is not replaced
    return post.moot and not (post.visible or post.retired)


def _show(chat: Chat, post: Post, means: Means, me: int) -> Move | float:
    if post.doubt or not post.unsettled:
        return NEVER
    if chat.now < post.due_at:
        return post.due_at
    if _too_late(post):
        chat.record(e.PostEnded(post.id, "cancelled", "too late to be worth a new message"))
        return NEVER
    digests = _laid_out(chat, post, means)
    post, revision, wait = chat.post(post.id), len(post.revisions), NEVER
    for index, digest in enumerate(digests):
        part = post.part(index)
        if part.shows(digest):
            continue
        if part.message_id is None:
            return _create(chat, Move(post.id, "create", index, revision, digest), means)
        if part.sealed not in ("", digest) or not _can_edit(post, part, chat.now, means):
            if not post.final:
                continue
            if post.kind == "progress":
                chat.record(e.PostEnded(post.id, "cancelled", "it can no longer be edited"))
                return NEVER
            chat.record(e.PartRetired(post.id, index))
            return _show(chat, chat.post(post.id), means, me)
        if part.shown != digest or chat.now >= part.stale_until:
            return Move(post.id, "edit", index, revision, digest, part.message_id)
        wait = min(wait, part.stale_until)
    return Move(post.id, "delete", message_id=post.retired[0]) if post.retired else wait


def _in_doubt(chat: Chat) -> bool:
    """While one create is unresolved, a search could not tell it from another."""
    return any(post.doubt and post.unsettled for post in chat.unresolved())


def _create(chat: Chat, move: Move, means: Means) -> Move | float:
    window_s, heard_at = means.abilities.reply_window_s, chat.head.heard_at
    if window_s is not None and heard_at and chat.now > heard_at + window_s:
        chat.record(e.PostEnded(move.post, "expired", WINDOW_CLOSED))
        return NEVER
    if _in_doubt(chat):
        return NEVER
    if chat.post(move.post).unrecorded_since is None:
        return move
    _presume_made(chat, move, means)
    return NEVER


def _presume_made(chat: Chat, move: Move, means: Means) -> None:
    """The call may have been made after the backup, so it stands as one of unknown outcome."""
    id, number = move.post, chat.post(move.post).attempts + 1
    key, quiet_s = attempt_key(id, number, chat.now), means.abilities.quiet_s
    content = (move.part, move.revision, move.digest)
    chat.record(e.AttemptStarted(id, number, "create", 0, key, quiet_s, *content, "", "restore"))
    chat.record(e.AttemptEnded(id, number, Unknown(RESTORED)))


def _can_edit(post: Post, part: Part, now: float, means: Means) -> bool:
    """Previews leave enough of a budget for the final text, and for writing it over."""
    budget, window_s = means.abilities.edit_budget, means.abilities.edit_window_s
    return (
        means.edit
        and not (post.revisions[-1].file or part.vouched)
        and (budget is None or part.edits < budget - (0 if post.final else KEPT_EDITS))
        and (window_s is None or now < part.created_at + window_s)
    )


def _tidy(chat: Chat, post: Post, means: Means, me: int) -> Move | float:
    if post.litter:
        return Move(post.id, "delete", message_id=post.litter[0], trigger="sweep")
    if post.watches and not any(_can_sweep(post, watch, means) for watch in post.watches):
        # Until then a new revision, or a receipt, may yet give them something to do.
        if chat.now < (last_due_at := max(watch.due_at or 0.0 for watch in post.watches)):
            return last_due_at
        if post.settled_at is not None:
            chat.record(e.CleanupAbandoned(post.id, "nothing is left that can be checked"))
        return NEVER
    wait = NEVER
    for watch in post.watches:
        if not _can_sweep(post, watch, means) or _in_doubt(chat):
            continue
        lost = watch.attempt
        # A later send gives the search a newer id to go up to.
        prompted = not watch.followed_up and chat.lane.created_at > watch.looked_at
        if chat.now < (watch.due_at or NEVER) and not (prompted and lost.action == "create"):
            wait = min(wait, watch.due_at or NEVER)
        elif lost.action == "create":
            return Move(post.id, "look", lost.part, trigger="sweep", about=lost)
        else:
            shown, revision = post.part(lost.part).shown, len(post.revisions)
            return Move(post.id, "edit", lost.part, revision, shown, lost.message_id, "sweep", lost)
    return wait


def _can_sweep(post: Post, watch: Watch, means: Means) -> bool:
    lost = watch.attempt
    if lost.action == "create":
        return means.find
    part = post.part(lost.part)
    same_message = part.message_id == lost.message_id
    return post.state == "delivered" and same_message and part.stale != part.shown


def _laid_out(chat: Chat, post: Post, means: Means) -> tuple[str, ...]:
    if (digests := post.digests) is None:
        revision = len(post.revisions)
        parts = layout.render(post, revision, means)
        digests = tuple(map(layout.digest_of, parts))
        lengths = tuple(len(part.text) for part in parts)
        chat.record(e.PostLaidOut(post.id, revision, lengths, digests))
    return digests
