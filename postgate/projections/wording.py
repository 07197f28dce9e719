"""An event in a few words, for timelines and the tail."""

import re
from typing import Any

import msgspec

from postgate.domain import events as e
from postgate.domain.outcomes import Looked, Result, Throttled
from postgate.projections.views import spoken

# Filled in from the event's fields. Other events are spelled out from their names.
_TEMPLATES: dict[type, str] = {
    e.MessageReceived: "message {message_id} from {sender}",
    e.ButtonPressed: "button pressed by {sender}",
    e.TurnStarted: "turn started",
    e.RunStarted: "run started again",
    e.RunEnded: "run broke off ({why}): {cause}",
    e.StepTaken: "step: {name}",
    e.PromptOpened: "{kind} asked",
    e.PromptClosed: "prompt closed: {decision}",
    e.PostOpened: "{kind} opened",
    e.AttemptStarted: "attempt {number}: {action} ({trigger})",
    e.ReceiptNoted: "receipt for {message_id}: {status} {detail}",
    e.PartRetired: "a part can no longer be edited, and will be replaced",
    e.PostDoubted: "in doubt, since the database was restored from a backup",
    e.RestoreNoticed: "the database was restored from a backup: {sign}",
    e.ErasureFinished: "erased {target}",
    e.DoubtSettled: "settled as shown",
    e.CleanupAbandoned: "cleanup abandoned: {reason}",
    e.PostEnded: "{state}: {reason}",
}
_DOUBT = {
    "fill": "the lost send did not land, so its text goes into the placeholder",
    "fill_marked": "the lost send was not found; its text is marked as a possible repeat",
    "abandon": "the part in doubt is no longer wanted",
    "hold": "the doubt is left to the operator",
}


def is_routine(event: e.Event) -> bool:
    """Bookkeeping that would bury the story."""
    if isinstance(event, e.PostRevised):
        return not event.final or event.moot
    return isinstance(event, e.PostLaidOut | e.TurnPosted | e.CheckpointSaved | e.SessionRemembered)


def describe(event: e.Event) -> str:
    match event:
        case e.PostRevised():
            return "withdrawn" if event.blank else "final content"
        case e.TurnEnded():
            return f"turn ended: {event.outcome}" + (f" ({event.cause})" if event.cause else "")
        case e.AttemptEnded():
            retry = f"; next try at {spoken(event.retry_at)}" if event.retry_at else ""
            return f"attempt {event.number}: {describe_result(event.result)}{retry}"
        case e.LateReportNoted():
            return f"attempt {event.attempt.number}, heard late: {describe_result(event.result)}"
        case e.PostEnded() if event.reason.startswith(event.state):
            return event.reason
        case e.DoubtDecided():
            return _DOUBT[event.decision]
        case e.FloodWaitImposed():
            return f"flood control until {spoken(event.until)}"
    fields: dict[str, Any] = msgspec.structs.asdict(event)
    spelled = re.sub("(?<=.)(?=[A-Z])", " ", type(event).__name__).lower()
    words = _TEMPLATES.get(type(event), spelled).format_map(fields).strip()
    by = fields.get("by")
    return f"{words} by {by}" if by and not words.endswith(f" by {by}") else words


def describe_result(result: Result) -> str:
    if isinstance(result, Throttled):
        return f"throttled for {result.wait_s:g} s"
    if isinstance(result, Looked):
        seen = {"done": "not there", "partial": "not finished", "blind": "no evidence"}
        words = f"found as {', '.join(result.copies)}" if result.copies else seen[result.extent]
    else:
        words = str(result.__struct_config__.tag).replace("_", " ")
    if message_id := getattr(result, "message_id", ""):
        words += f" as {message_id}"
    return f"{words}: {detail}" if (detail := getattr(result, "detail", "")) else words
