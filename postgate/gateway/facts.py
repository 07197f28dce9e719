"""What a commit has finished. Only the process that commits a fact sees it, and only once."""

from collections.abc import Callable, Iterator, Sequence

from msgspec import Struct

from postgate.domain import events as e
from postgate.domain.chat import Chat, ChatRef
from postgate.domain.outcomes import Result
from postgate.domain.post import Post
from postgate.domain.turn import Turn
from postgate.store.slots import Decided

REPORTED = ("delivered", "failed", "expired", "cancelled", "in_doubt")


class Received(Struct, frozen=True):
    use: e.Use


class Stepped(Struct, frozen=True):
    turn: str
    seq: int
    name: str


class Ended(Struct, frozen=True):
    turn: Turn
    how: e.TurnEnded


class Attempted(Struct, frozen=True):
    post: Post
    attempt: e.AttemptStarted
    began_at: float
    result: Result

    @property
    def outcome(self) -> str:
        return str(self.result.__struct_config__.tag)

    @property
    def detail(self) -> str:
        return getattr(self.result, "detail", "")


class Reached(Struct, frozen=True):
    """A post has come to one of the `REPORTED` states."""

    post: Post
    state: str


Fact = Received | Stepped | Ended | Attempted | Reached
Observer = Callable[[ChatRef, float, Fact], None]  # with the time on the database's clock


def observe(observers: Sequence[Observer], decided: Decided) -> None:
    chat = decided.after
    for fact in _facts(decided.before, chat):
        for observer in observers:
            observer(chat.ref, chat.now, fact)


def _facts(before: Chat, chat: Chat) -> Iterator[Fact]:
    changed: dict[str, Post] = {}
    for record in chat.records:
        event = record.event
        subject = chat.subjects.get(event.subject or "")
        if isinstance(subject, Post):
            changed[subject.id] = subject
            if isinstance(event, e.AttemptEnded):
                was = before.subjects.get(subject.id)
                if isinstance(was, Post) and was.attempt:
                    yield Attempted(subject, was.attempt, was.attempted_at, event.result)
        elif isinstance(event, e.MessageReceived):
            yield Received(event.use)
        elif isinstance(event, e.StepTaken):
            yield Stepped(event.turn, record.seq, event.name)
        elif isinstance(event, e.TurnEnded) and isinstance(subject, Turn):
            yield Ended(subject, event)
    for id, post in changed.items():
        was = before.subjects.get(id)
        if (state := post.state) in REPORTED and not (isinstance(was, Post) and was.state == state):
            yield Reached(post, state)
