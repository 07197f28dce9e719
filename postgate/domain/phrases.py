"""What postgate itself says in a chat. None of it carries a raw error, a host or a key."""

from collections.abc import Sequence

FAILED = "Sorry, I could not answer that. Send /retry to try again. Reference: {reference}"
TIMED_OUT = "Sorry, that took too long. Send /retry to try again. Reference: {reference}"
EMPTY = "The turn ended without a written answer."
INTERRUPTED = (
    "The work was interrupted and may have taken effect, so I have not repeated it. "
    "Send /retry to run it again. Reference: {reference}"
)
UNREACHABLE = "Sorry, I cannot reach the agent right now. I will answer as soon as it is back."
EXPIRED = "Some earlier answers could not be delivered in time. Please ask again if you need them."
RESTORED = (
    "I have lost track of your last request, and may have carried it out already, so I have not "
    "repeated it. Send /retry to run it again. Reference: {reference}"
)
ERASED = "This conversation has been reset, so I stopped. Please ask again if you need to."

FILE_UNREAD = "I could not read the file {name}: {why}."
FILE_UNSENT = "I could not attach the file {name}: {why}."
TOO_MANY_FILES = "I can read only {most} files at a time, so I left out the rest."
NO_TRANSCRIBER = "I cannot listen to voice messages. Please write instead."

STOPPED_MARK = "(stopped)"
NOTHING_TO_STOP = "Nothing is running."
NEW_CONVERSATION = "Started a new conversation."
WORDS_NOT_SENT = "What followed /new was not sent to the agent."
STILL_WORKING = "I am still working. Send /stop first."
NOTHING_TO_RETRY = "There is nothing to retry."
NOT_YOUR_TURN = "Someone else is waiting for an answer, and it is not yours to stop."
NOT_YOUR_QUESTION = "Only the person who asked can retry that."

HOW_TO_ANSWER = "Choose one, or reply in your own words."
NO_SUCH_PROMPT = "That request is no longer open, so nothing was done."
NOT_SHOWN_YET = "That came before the request was shown, so nothing was decided."
NOT_YOURS = "This is not yours to decide."
ALREADY_DECIDED = "That has already been decided."
ALREADY_CLOSED = {
    "expired": "That request expired, and nothing was run.",
    "lapsed": "That request lapsed, and nothing was run.",
}
DECIDED = {
    "once": "✅ Allowed once",
    "always": "✅ Allowed for this conversation",
    "deny": "🚫 Denied",
    "answered": "✅ Answered",
    "expired": "⌛ Expired without a decision",
    "lapsed": "⌛ Lapsed: the agent is no longer waiting for this",
}

PAIRING = (
    "I do not know you yet. Ask whoever runs this bot to approve your pairing code: `{code}`\n"
    "Your id is `{sender}`."
)
PAIRED = "You have been let in. Please send your message again."
NOT_ALLOWED = "You are not allowed to use this bot."
TOO_FAST = "Too many messages at once: I am skipping them for now. Please try again in a minute."
TOO_MANY_WAITING = "Too many messages are waiting: I am skipping new ones until I have caught up."
QUEUED = "Too many answers are being written at once. Yours will follow."


def halted(*, stopped: bool, cancelled: int) -> str:
    messages = f"Cancelled {cancelled} waiting message{'s' if cancelled > 1 else ''}."
    return " ".join(filter(None, ("Stopped." if stopped else "", messages if cancelled else "")))


def which_prompt(codes: Sequence[str], *, lapsed: bool) -> str:
    before = "An earlier request expired or lapsed, and nothing was run. " if lapsed else ""
    if not codes:
        return before.strip() or "No request is waiting for approval."
    options = ", ".join(f"`/approve {code}` or `/deny {code}`" for code in codes)
    return f"{before}Say which request you mean, in the order shown: {options}"
