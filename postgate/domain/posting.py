"""Saying what a chat should show. The outbox does the rest."""

from typing import Literal

from postgate.domain import events as e
from postgate.domain.chat import Chat
from postgate.domain.content import Button, File

Verb = Literal["retry", "cancel", "pause", "resume", "settle"]


def open_post(
    chat: Chat,
    kind: e.PostKind,
    thread: str,
    *,
    turn: str | None = None,
    reply_to: str = "",
    delay_s: float = 0.0,
) -> str:
    id = chat.new_id("p")
    chat.record(e.PostOpened(id, kind, thread, turn, reply_to, delay_s))
    return id


def revise(
    chat: Chat,
    id: str,
    text: str | None = None,
    *,
    final: bool = True,
    moot: bool = False,
    buttons: tuple[Button, ...] = (),
    replaces: tuple[str, ...] = (),
) -> None:
    """Store only what is new, so that a streamed answer is written once. None keeps the text."""
    post = chat.post(id)
    file = post.revisions[-1].file if post.revisions and text is None else None
    text = post.text if text is None else text
    keep = 0
    if post.revisions:
        last = post.revisions[-1]
        before = (post.text, last.final, post.moot, last.buttons, last.file, post.replaces)
        if before == (text, final, moot, buttons, file, replaces):
            return
        # What was stored before an erasure may be about to go.
        if text.startswith(post.text) and last.seq > chat.head.erased_before:
            keep = len(post.text)
    event = e.PostRevised(id, keep, final, not (file or text.strip()), moot, replaces)
    chat.record(event, e.Body(text[keep:], buttons=buttons, file=file))


def attach(chat: Chat, id: str, file: File) -> None:
    chat.record(e.PostRevised(id, final=True), e.Body(file=file))


def withdraw(chat: Chat, id: str) -> None:
    revise(chat, id, "")


def remove_replaced(chat: Chat, id: str) -> None:
    """Only once the post is whole in the chat, which is thus never left with neither."""
    post = chat.post(id)
    if post.replaces and post.state == "delivered":
        for replaced in post.replaces:
            withdraw(chat, replaced)


def tell(chat: Chat, thread: str, text: str, *, turn: str | None = None) -> str:
    id = open_post(chat, "notice", thread, turn=turn)
    revise(chat, id, text)
    return id


def tell_once(chat: Chat, thread: str, topic: str, text: str, within_s: float) -> None:
    if chat.now >= chat.head.told.get(topic, 0.0):
        id = chat.new_id("p")
        chat.record(e.PostOpened(id, "notice", thread, topic=topic, topic_s=within_s))
        revise(chat, id, text)


def operate(chat: Chat, id: str, verb: Verb, by: str) -> bool:
    """Apply an operator's verb, and say whether it applied to a post in this state."""
    post = chat.post(id)
    if (post.final and post.converged) or (post.erased and verb != "cancel"):
        return False
    match verb:
        case "retry":
            chat.record(e.PostRetried(id, by))
        case "cancel" if post.ended != "cancelled":
            chat.record(e.PostEnded(id, "cancelled", f"cancelled by {by}", by))
        case "pause" if not (post.ended or post.paused):
            chat.record(e.PostPaused(id, by))
        case "resume" if post.paused and not post.ended:
            chat.record(e.PostResumed(id, by))
        case "settle" if post.doubt and not post.attempt:
            chat.record(e.DoubtSettled(id, by))
            remove_replaced(chat, id)
        case _:
            return False
    return True


def operate_channel(stream: Chat, verb: Literal["pause", "resume"], by: str) -> bool:
    if (verb == "pause") == (stream.head.paused_at is not None):
        return False
    stream.record(e.ChannelPaused(by) if verb == "pause" else e.ChannelResumed(by))
    return True
