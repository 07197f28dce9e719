"""What another program wants sent, and how that becomes posts."""

from typing import Literal

from msgspec import Struct

from postgate.domain import events as e
from postgate.domain import posting
from postgate.domain.chat import Chat, Key
from postgate.domain.content import File
from postgate.domain.errors import PostgateError
from postgate.domain.ids import digest

Settled = Literal["delivered", "failed", "expired", "cancelled"]

MAX_FILES = 10
MAX_TEXT = 1_000_000  # characters
CALLBACK = "callback."  # starts the name of a callback's channel; no other name has a dot


class BadRequest(PostgateError):
    """Nothing was stored, and asking again in the same way will not help."""


class UnknownTarget(BadRequest):
    """The channel, or the message to revise, does not exist or is another tenant's."""


class KeyConflict(BadRequest):
    """The key has been used for other content."""


class Request(Struct, frozen=True, array_like=True, gc=False):
    """One that has been checked and committed."""

    id: str
    channel: str
    chat: str
    thread: str
    text: str
    files: tuple[File, ...]
    due_at: float | None
    revises: str | None
    backed_up_at: float | None = None  # it was restored, and may have gone out since


def post_ids(id: str, count: int = MAX_FILES + 1) -> list[str]:
    """The text and each file are a post. The first has the request's id."""
    return [id, *(f"p_{digest(id, number)}" for number in range(1, count))]


def move(chat: Chat, request: Request) -> dict[str, int]:
    """Record a request unless the chat already has. Gives the event that holds each file."""
    if not chat.claim(Key("request", request.id)):
        return {}
    if request.revises:
        _revise(chat, request.revises, request.text)
        return {}
    # Only a message is called back about, or can be revised.
    kind: e.PostKind = "notice" if request.channel.startswith(CALLBACK) else "message"
    delay_s = max(0.0, (request.due_at or 0.0) - chat.now)
    contents: list[str | File] = [request.text] if request.text else []
    contents += request.files
    placed = {}
    for id, content in zip(post_ids(request.id, len(contents)), contents, strict=True):
        chat.record(e.PostOpened(id, kind, request.thread, delay_s=delay_s))
        if isinstance(content, File):
            posting.attach(chat, id, content)
            placed[content.id] = chat.seq
        else:
            posting.revise(chat, id, content)
        if request.backed_up_at is not None:
            chat.record(e.PostDoubted(id, request.backed_up_at))
    return placed


def _revise(chat: Chat, id: str, text: str) -> None:
    if post := chat.find_post(id):  # unless it has been erased since
        posting.revise(chat, id, text)
        if post.ended in ("failed", "expired"):  # what an operator cancelled stays so
            posting.operate(chat, id, "retry", "a revision")
