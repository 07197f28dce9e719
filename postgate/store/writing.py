"""The rows that one commit writes for any number of chats."""

from collections.abc import Iterable
from typing import Any

from msgspec import Struct, field

from postgate.domain.agenda import Entry
from postgate.domain.chat import Chat
from postgate.domain.events import FORMAT, NO_BODY, Body, Event
from postgate.domain.head import Head
from postgate.domain.pacing import Lane
from postgate.projections.rows import Rows


class _ChatRow(Struct):
    id: str
    account: str
    chat: str
    channel: str
    tenant: str
    version: int  # as it was read
    seq: int
    at: float
    head: Head
    lane: Lane
    replan: bool


class _EventRow(Struct, omit_defaults=True):
    chat_id: str
    seq: int
    at: float
    subject: str | None
    data: Event
    body: Body | None = None


class _KeyRow(Struct):
    chat_id: str
    kind: str
    identity: str
    seq: int
    account: str
    at: float


class _AgendaRow(Struct):
    chat_id: str
    account: str
    queue: str
    owner: int
    due_at: float
    size: int


class Commit(Struct):
    """The argument of the SQL function `commit_chats`."""

    id: int
    epoch: int
    format: int = FORMAT
    chats: list[_ChatRow] = field(default_factory=list)
    events: list[_EventRow] = field(default_factory=list)
    keys: list[_KeyRow] = field(default_factory=list)
    agenda: list[_AgendaRow] = field(default_factory=list)
    rows: Rows = field(default_factory=Rows)

    def add(self, before: Chat, after: Chat, version: int, agenda: Iterable[Entry] | None) -> None:
        """`agenda` is None if the stored one still holds."""
        id, account = after.ref.id, after.ref.account
        state: tuple[Any, ...] = (after.seq, after.now, after.head, after.lane, agenda is not None)
        self.chats.append(_ChatRow(*after.ref, version, *state))
        changed = {}
        for record in after.records:
            subject, body = record.event.subject, None if record.body == NO_BODY else record.body
            self.events.append(_EventRow(id, record.seq, record.at, subject, record.event, body))
            if subject:
                changed[subject] = after.subjects[subject]
        for name, subject_now in changed.items():
            self.rows.add(id, before.subjects.get(name), subject_now)
        for key, seq in after.claims.items():
            self.keys.append(_KeyRow(id, *key, seq, account, after.now))
        self.agenda.extend(_AgendaRow(id, account, *entry) for entry in agenda or ())


class Committed(Struct):
    fenced: bool  # the writer's epoch has been declared dead, and nothing was written
    lost: list[str]  # chats that had moved, or were locked: nothing was written for them
