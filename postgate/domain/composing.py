"""Turning an agent's output into posts, in the order in which it came."""

from collections.abc import Iterable

from postgate.domain import events as e
from postgate.domain import posting, progress
from postgate.domain.chat import Chat
from postgate.domain.content import File
from postgate.domain.draft import Piece, Step, Text
from postgate.domain.means import Means
from postgate.domain.turn import Turn


def compose(chat: Chat, id: str, pieces: Iterable[Piece], means: Means) -> None:
    stepped = False
    for piece in pieces:
        if notice := chat.turn(id).notice:
            posting.withdraw(chat, notice)
        if isinstance(piece, Step):
            _step(chat, chat.turn(id), piece, means)
            stepped = True
        else:
            _text(chat, chat.turn(id), piece)
    turn = chat.turn(id)
    if stepped and (bubble := turn.current("progress")):
        posting.revise(chat, bubble, turn.progress.markdown, final=False)


def attach(chat: Chat, id: str, file: File) -> None:
    turn = chat.turn(id)
    if file.id not in turn.files:  # an earlier run may have posted it
        posting.attach(chat, next_post(chat, turn, "file", file.id), file)


def next_post(chat: Chat, turn: Turn, kind: e.PostKind, file: str = "") -> str:
    """Finish the turn's latest post, and go on in a new one or in one that an earlier run left."""
    if bubble := turn.current("progress"):
        posting.revise(chat, bubble, turn.progress.markdown)
    elif text := turn.current("answer"):
        posting.revise(chat, text)
    spare = next((each for each in turn.spare if each.kind == kind), None)
    # Whatever stands above the place where this run goes on is out of date.
    for skipped in turn.spare[: turn.spare.index(spare) if spare else None]:
        posting.withdraw(chat, skipped.post)
    if spare and not chat.post(spare.post).withdrawn:
        id = spare.post
    else:
        id = posting.open_post(
            chat, kind, turn.thread, turn=turn.id, reply_to=quoted(chat, turn, kind)
        )
    chat.record(e.TurnPosted(turn.id, id, kind, file))
    return id


def quoted(chat: Chat, turn: Turn, kind: e.PostKind) -> str:
    """In a group, an answer shows whose question it belongs to."""
    return turn.messages[-1].message_id if chat.head.group and kind != "progress" else ""


def _text(chat: Chat, turn: Turn, piece: Text) -> None:
    id = turn.current("answer")
    if id is None or chat.post(id).final:
        if not piece.text.strip():
            return
        id = next_post(chat, turn, "answer")
    posting.revise(chat, id, piece.text, final=piece.closed)


def _step(chat: Chat, turn: Turn, step: Step, means: Means) -> None:
    if means.shows_progress and not turn.current("progress"):
        next_post(chat, turn, "progress")
    detail = progress.label(step.detail) if means.settings.progress_details else ""
    chat.record(e.StepTaken(turn.id, progress.label(step.name) or "step"), e.Body(detail))
