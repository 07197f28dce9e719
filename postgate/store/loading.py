"""Bringing a chat in memory up to date, by reading only the events that it has not seen."""

from msgspec import Struct

from postgate.domain.chat import SOON_S, WINDOW, Chat, ChatRef, Key, evolve
from postgate.domain.events import Record, conversation_subject
from postgate.domain.head import Head
from postgate.domain.pacing import Lane


class Asked(Struct):
    id: str
    seq: int
    known: list[str]
    wanted: list[str]
    keys: list[dict[str, str]]
    room: int = WINDOW
    soon_s: float = SOON_S


class Loaded(Struct):
    id: str
    version: int
    seq: int
    at: float
    head: Head
    lane: Lane
    subjects: list[str]
    horizon: tuple[float, int] | None
    taken: list[tuple[str, str, str]]
    records: list[Record]


def ask(ref: ChatRef, chat: Chat | None, wanted: set[str], keys: set[Key]) -> Asked:
    return Asked(
        ref.id,
        chat.seq if chat else 0,
        list(chat.subjects) if chat else [],
        [conversation_subject(""), *wanted],
        [key._asdict() for key in keys],
    )


def caught_up(ref: ChatRef, chat: Chat | None, asked: Asked, loaded: Loaded | None) -> Chat:
    if loaded is None:
        return Chat(ref, subjects=dict.fromkeys(asked.wanted))
    subjects = dict.fromkeys(loaded.subjects) | (chat.subjects if chat else {})
    for record in loaded.records:
        name = record.event.subject
        assert name is not None
        subjects[name] = evolve(subjects[name], record)
    return Chat(
        ref,
        seq=loaded.seq,
        now=loaded.at,
        head=loaded.head,
        lane=loaded.lane,
        subjects=subjects,
        horizon=loaded.horizon,
    )


def looked_up(keys: set[Key], loaded: Loaded | None) -> dict[Key, str | None]:
    taken = (
        {(kind, identity): subject for kind, identity, subject in loaded.taken} if loaded else {}
    )
    return {key: taken.get(key) for key in keys}
