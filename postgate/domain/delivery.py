"""Every transition of a post, as a pure function of its events."""

from msgspec.structs import replace

from postgate.domain import events as e
from postgate.domain.outcomes import Accepted, Looked, NotSent, Refused, Result, Throttled, Unknown
from postgate.domain.post import (
    RESTORED,
    UNKNOWN_ID,
    WINDOW_CLOSED,
    Doubt,
    Part,
    Post,
    Revision,
    Watch,
)


def open_post(record: e.Record, event: e.PostOpened) -> Post:
    due_at = record.at + event.delay_s
    return Post(
        id=event.post,
        kind=event.kind,
        thread=event.thread,
        turn=event.turn,
        reply_to=event.reply_to,
        opened_at=record.at,
        due_at=due_at,
        position=record.seq,
        wanted_at=due_at,
    )


def evolve(post: Post, record: e.Record) -> Post:
    post = _apply(post, record)
    if post.bounced and not post.ended and (bounce := post.bounce):
        post = replace(post, ended="failed", reason=bounce)
    if post.unrecorded_since is not None:
        # A sweep would take other messages that the log has lost for strays.
        since = None if post.final and post.converged else post.unrecorded_since
        post = replace(post, watches=(), unrecorded_since=since)
    settled = bool(post.ended) or (post.final and post.converged)
    if settled == (post.settled_at is None):
        return replace(post, settled_at=record.at if settled else None)
    return post


def _apply(post: Post, record: e.Record) -> Post:
    match event := record.event:
        case e.PostRevised():
            return _revised(post, event, record)
        case e.PostLaidOut():
            return _laid_out(post, event)
        case e.AttemptStarted():
            return replace(post, attempt=event, attempts=event.number, attempted_at=record.at)
        case e.AttemptEnded():
            return _attempt_ended(post, event, record.at)
        case e.LateReportNoted():
            return _reported_late(post, event, record.at)
        case e.ReceiptNoted():
            return _receipt_noted(post, event, record.at)
        case e.PartRetired():
            return _retire_from(post, event.part)
        case e.DoubtDecided():
            return _doubt_decided(post, event, record.at)
        case e.CleanupAbandoned():
            return replace(post, litter=(), watches=(), irremovable=post.irremovable + post.litter)
        case e.PostEnded():
            return _drop_fence(replace(post, ended=event.state, reason=event.reason))
    return _operated(post, record)


def _operated(post: Post, record: e.Record) -> Post:
    match event := record.event:
        case e.DoubtSettled():
            return _vouched_for(post, record)
        case e.PostDoubted():
            reason = RESTORED if post.unsettled else post.reason
            return replace(post, unrecorded_since=event.since, doubted_at=record.at, reason=reason)
        case e.PostPaused():
            return replace(post, paused=True, reason=f"paused by {event.by}")
        case e.PostResumed():
            return _rejoined(replace(post, paused=False), record)
        case e.PostRetried():
            return _rejoined(_retried(post), record)
    return post


def _revised(post: Post, event: e.PostRevised, record: e.Record) -> Post:
    body = record.body
    revision = Revision(
        record.seq, event.keep, body.text, event.final, event.blank, body.buttons, body.file
    )
    return replace(
        post,
        revisions=(*post.revisions, revision),
        text=post.text[: event.keep] + body.text,
        moot=event.moot,
        replaces=event.replaces,
        wanted_at=max(post.due_at, record.at),
        # A withdrawal does not wait for the time at which the post would have appeared.
        due_at=min(post.due_at, record.at) if event.blank else post.due_at,
    )


def _laid_out(post: Post, event: e.PostLaidOut) -> Post:
    return _retire_from(replace(post, layout=event), len(event.digests))


def _retried(post: Post) -> Post:
    doubt = post.doubt and replace(post.doubt, held=False, released=True, resent=False)
    parts = tuple(Part() if part.message_id in post.bounced else part for part in post.parts)
    return replace(post, ended=None, paused=False, doubt=doubt, parts=parts, bounced={})


def _rejoined(post: Post, record: e.Record) -> Post:
    """Back in the order, at its end, with a fresh deadline and a fresh look at any doubt."""
    return replace(
        post,
        due_at=record.at,
        position=record.seq,
        wanted_at=record.at,
        doubt=post.doubt and replace(post.doubt, looked_at=None, blind=False, failed_looks=0),
        failures=0,
        retry_at=0.0,
        reason="",
    )


def _attempt_ended(post: Post, event: e.AttemptEnded, at: float) -> Post:
    attempt, result = post.attempt, event.result
    assert attempt is not None
    if post.echo and isinstance(result, Unknown):
        result = Accepted(post.echo)
    failures = post.failures + 1 if event.retry_at else 0
    post = replace(post, attempt=None, echo="", failures=failures, retry_at=event.retry_at)
    if isinstance(result, Throttled):
        return post
    if not (post.ended or post.paused):
        post = replace(post, reason="" if isinstance(result, Accepted) else result.detail)
    match attempt.action:
        case "create":
            return _create_ended(post, attempt, result, at)
        case "placeholder":
            return _placeholder_ended(post, result)
        case "edit":
            return _edit_ended(post, attempt, result, at)
        case "delete":
            return _delete_ended(post, attempt, result)
        case "look":
            return _look_ended(post, attempt, result, at)


def _create_ended(post: Post, attempt: e.AttemptStarted, result: Result, at: float) -> Post:
    part, doubt = post.part(attempt.part), post.doubt
    resend = attempt.trigger == "resend"
    if resend and isinstance(result, Accepted | Unknown) and part.message_id is None:
        post = _with_part(post, attempt.part, replace(part, marked=True))
    match result:
        case Accepted():
            return _adopt(post, attempt, result.message_id, at, watch=resend)
        case Unknown() if attempt.trigger == "repeat" and not doubt:
            return post  # the message turned up meanwhile, and its key allows no second one
        case Unknown() if doubt and not resend:
            doubt = replace(doubt, quiet_until=at + attempt.quiet_s, looked_at=None)
            return replace(post, doubt=doubt)
        case Unknown():
            # A second copy is a doubt of its own, and the first is watched for from here on.
            restored = attempt.trigger == "restore"
            began_at = (post.unrecorded_since or 0.0) if restored else post.attempted_at
            doubt = Doubt(attempt, began_at, at + attempt.quiet_s, resent=resend)
            return replace(_end_doubt(post, at, watch=True), doubt=doubt)
        case Refused(why="markup") if not part.plain:
            return _with_part(post, attempt.part, replace(part, plain=True))
        case Refused(why="window") if not post.ended:
            return replace(post, ended="expired", reason=f"{WINDOW_CLOSED}: {result.detail}")
        case Refused() if doubt or post.revisions[attempt.revision - 1].final:
            return replace(post, ended=post.ended or "failed")
        case Refused():
            return replace(post, previews=False)
    return post


def _placeholder_ended(post: Post, result: Result) -> Post:
    doubt = post.doubt
    match result:
        case Accepted() if doubt and not post.ended:
            doubt = replace(doubt, fence=result.message_id, looked_at=None, failed_looks=0)
            return replace(post, doubt=doubt)
        case Accepted():
            return replace(post, litter=(*post.litter, result.message_id))
        case Unknown() if doubt:
            return replace(post, doubt=replace(doubt, looked_at=None, messy=True))
        case Refused() if doubt:
            return replace(post, ended=post.ended or "failed")
    return post


def _edit_ended(post: Post, attempt: e.AttemptStarted, result: Result, at: float) -> Post:
    part = post.part(attempt.part)
    if isinstance(result, Accepted | Unknown):
        part = replace(part, edits=part.edits + 1, sealed=_sealed_by(attempt))
    if attempt.trigger == "sweep" and not isinstance(result, NotSent | Unknown):
        post = _with_watch(post, attempt.about, None)
    match result:
        case Accepted():
            part = replace(part, shown=attempt.digest, written_at=post.attempted_at)
        case Unknown() if attempt.trigger != "sweep":
            stale = attempt.digest if part.stale in ("", attempt.digest) else "*"
            shown = part.shown if part.shown == attempt.digest else ""
            part = replace(part, shown=shown, stale=stale, stale_until=at + attempt.quiet_s)
            watches = (
                watch for watch in post.watches if watch.attempt.message_id != attempt.message_id
            )
            post = replace(post, watches=(*watches, Watch(attempt, post.attempted_at, at)))
        case Refused(why="markup") if not part.plain:
            part = replace(part, plain=True)
        case Refused() if part.shown == attempt.digest:
            part = replace(part, stale="")  # what cannot be written over cannot go stale either
        case Refused():
            # Later parts are replaced too, or they would stand above this one's replacement.
            return _retire_from(replace(post, previews=False), attempt.part)
    return _with_part(post, attempt.part, part)


def _sealed_by(attempt: e.AttemptStarted) -> str:
    return attempt.digest if attempt.seals else ""


def _delete_ended(post: Post, attempt: e.AttemptStarted, result: Result) -> Post:
    if not isinstance(result, Accepted | Refused):
        return post
    stays = isinstance(result, Refused) and result.why != "gone"
    return replace(
        post,
        retired=tuple(id for id in post.retired if id != attempt.message_id),
        litter=tuple(id for id in post.litter if id != attempt.message_id),
        irremovable=(*post.irremovable, attempt.message_id) if stays else post.irremovable,
    )


def _look_ended(post: Post, attempt: e.AttemptStarted, result: Result, at: float) -> Post:
    looked = result if isinstance(result, Looked) else Looked("partial")
    post = replace(post, litter=post.litter + looked.litter)
    doubt = post.doubt
    if not doubt or doubt.attempt.number != attempt.about:
        return _swept(post, attempt, looked, at)
    doubt = replace(doubt, cursor=looked.cursor or doubt.cursor)
    if looked.extent == "partial":
        # A look that broke off may have left a message of its own behind.
        doubt = replace(doubt, messy=True, failed_looks=doubt.failed_looks + bool(post.retry_at))
    else:
        doubt = replace(doubt, looked_at=at, blind=looked.extent == "blind")
    post = replace(post, doubt=doubt)
    for copy in looked.copies:
        post = _adopt(post, doubt.attempt, copy, at, watch=False)
    return post


def _swept(post: Post, attempt: e.AttemptStarted, looked: Looked, at: float) -> Post:
    watch = next((each for each in post.watches if each.attempt.number == attempt.about), None)
    if watch is None:
        return replace(post, litter=post.litter + looked.copies)
    for copy in looked.copies:
        post = _landed(post, watch.attempt, copy, at)
    watch = replace(watch, cursor=looked.cursor or watch.cursor)
    if looked.extent != "partial":
        early = at < (watch.due_at or 0)
        watch = replace(watch, looked_at=at, followed_up=watch.followed_up or early)
    over = looked.extent == "blind" or watch.due_at is None
    return _with_watch(post, attempt.about, None if over else watch)


def _reported_late(post: Post, event: e.LateReportNoted, at: float) -> Post:
    attempt, result = event.attempt, event.result
    part = post.part(attempt.part)
    match attempt.action, result:
        case "create", Accepted(message_id) if event.fresh:
            return _landed(post, attempt, message_id, at)
        case "placeholder", Accepted(message_id) if event.fresh:
            return replace(post, litter=(*post.litter, message_id))
        case "edit", Accepted() if part.message_id == attempt.message_id:
            # It may have landed after a newer edit.
            shown = part.shown if part.shown == attempt.digest else ""
            return _with_part(post, attempt.part, replace(part, shown=shown))
        case "look", Looked():
            return replace(post, litter=post.litter + result.litter)
    return post


def _receipt_noted(post: Post, event: e.ReceiptNoted, at: float) -> Post:
    if event.status == "failed":
        why = f"the platform reported later that it failed: {event.detail}"
        post = replace(post, bounced={**post.bounced, event.message_id: why})
    elif event.status != "sent" and post.receipt != "read":
        post = replace(post, receipt=event.status)
    if not event.key:
        return post
    for lost in post.lost:
        if lost.attempt.key == event.key:
            return _landed(post, lost.attempt, event.message_id, at)
    if post.attempt and post.attempt.key == event.key:
        return replace(post, echo=event.message_id)
    return _named(post, event.key, event.message_id)


def _doubt_decided(post: Post, event: e.DoubtDecided, at: float) -> Post:
    doubt = post.doubt
    assert doubt is not None
    if event.decision == "hold":
        reason = "no evidence says whether it was shown, so it is left to the operator"
        return _drop_fence(replace(post, doubt=replace(doubt, held=True), reason=reason))
    if event.decision == "abandon":
        return _end_doubt(_drop_fence(post), at, watch=True)
    part = Part(doubt.fence, created_at=at, marked=event.decision == "fill_marked")
    return _end_doubt(_place(post, doubt.attempt.part, part), at, watch=True)


def _vouched_for(post: Post, record: e.Record) -> Post:
    """No watch is kept: a sweep would take the message, whose id nobody knows, for a stray."""
    assert post.doubt is not None
    lost = post.doubt.attempt
    part = replace(post.part(lost.part), message_id="", shown=lost.digest, vouched=lost.key)
    post = replace(_drop_fence(_place(post, lost.part, part)), doubt=None)
    if post.ended == "cancelled":
        return post
    return _rejoined(replace(post, ended=None, paused=False), record)


def _named(post: Post, key: str, message_id: str) -> Post:
    """A create is heard of late. It is a stray, unless it is the one that an operator saw."""
    for index, part in enumerate(post.parts):
        if part.vouched == key:
            return _with_part(post, index, replace(part, message_id=message_id, vouched=""))
    return replace(post, litter=(*post.litter, message_id))


def _landed(post: Post, attempt: e.AttemptStarted, message_id: str, at: float) -> Post:
    """A lost create has turned up. It settles its part if that is still in doubt."""
    if post.doubt and post.doubt.attempt.part == attempt.part:
        return _adopt(post, attempt, message_id, at, watch=post.doubt.attempt.key != attempt.key)
    return _named(post, attempt.key, message_id)


def _adopt(
    post: Post, attempt: e.AttemptStarted, message_id: str, at: float, *, watch: bool
) -> Post:
    """A create is known to have landed. That proves its own payload, and nothing newer."""
    part = post.part(attempt.part)
    if part.message_id == message_id:
        return post
    if part.message_id is not None:
        return replace(post, litter=(*post.litter, message_id))
    part = replace(
        part, message_id=message_id, shown=attempt.digest, created_at=at, sealed=_sealed_by(attempt)
    )
    return _end_doubt(_drop_fence(_place(post, attempt.part, part)), at, watch=watch)


def _place(post: Post, index: int, part: Part) -> Post:
    """The text may have shrunk since the part was begun, which leaves it surplus."""
    post = _with_part(post, index, part)
    return _retire_from(post, len(post.layout.digests)) if post.layout else post


def _end_doubt(post: Post, at: float, *, watch: bool) -> Post:
    doubt, watches = post.doubt, post.watches
    if doubt is None:
        return post
    if watch or doubt.messy:
        watches = (*watches, Watch(doubt.attempt, doubt.began_at, at, doubt.cursor, at))
    return replace(post, doubt=None, watches=watches)


def _drop_fence(post: Post) -> Post:
    if not (post.doubt and post.doubt.fence):
        return post
    doubt = replace(post.doubt, fence="")
    return replace(post, doubt=doubt, litter=(*post.litter, post.doubt.fence))


def _retire_from(post: Post, index: int) -> Post:
    if len(post.parts) <= index:
        return post
    ids = tuple(part.message_id for part in post.parts[index:] if part.message_id)
    stuck = post.irremovable + tuple(UNKNOWN_ID for part in post.parts[index:] if part.vouched)
    return replace(post, parts=post.parts[:index], retired=post.retired + ids, irremovable=stuck)


def _with_part(post: Post, index: int, part: Part) -> Post:
    parts = post.parts + (Part(),) * (index - len(post.parts))
    return replace(post, parts=(*parts[:index], part, *parts[index + 1 :]))


def _with_watch(post: Post, number: int, watch: Watch | None) -> Post:
    others = tuple(each for each in post.watches if each.attempt.number != number)
    return replace(post, watches=(*others, watch) if watch else others)
