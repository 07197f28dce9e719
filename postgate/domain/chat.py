"""A chat is one stream of events, and the unit of every decision.

It spans all threads of (account, chat), so one commit can end a turn, record its answer and take
the outbox lane. A `Chat` holds only the unfinished part of that stream's state. A decision is a
plain function that reads it and records events; the store runs it again if the chat has moved.
"""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from hashlib import blake2b
from operator import attrgetter
from typing import Literal, NamedTuple
from uuid import UUID

from msgspec.structs import replace

from postgate.domain import conversation, delivery, head, turn
from postgate.domain import events as e
from postgate.domain.conversation import Conversation
from postgate.domain.head import Head
from postgate.domain.ids import digest
from postgate.domain.pacing import Lane
from postgate.domain.policy import DEFAULT_TENANT
from postgate.domain.post import Order, Post
from postgate.domain.turn import Turn

WINDOW = 64  # how many of a chat's queued posts are in memory at once
SOON_S = 3600.0  # of those that are queued for later than this, only the first is

Subject = Post | Turn | Conversation
_PLACE, _QUEUED_AT = attrgetter("place"), attrgetter("queued_at")


class ChatRef(NamedTuple):
    id: str
    account: str
    chat: str
    channel: str
    tenant: str


@lru_cache(maxsize=4096)
def chat_ref(account: str, chat: str, channel: str = "", tenant: str = DEFAULT_TENANT) -> ChatRef:
    """A chat belongs to its account, so renaming a channel loses nothing."""
    id = UUID(bytes=blake2b(f"{account}\n{chat}".encode(), digest_size=16).digest())
    return ChatRef(str(id), account, chat, channel, tenant)


def channel_ref(channel: str) -> ChatRef:
    """The stream of what concerns a whole channel: pauses and account-wide flood waits."""
    return chat_ref("", channel, channel)


GATEWAY = chat_ref("", "")


class Key(NamedTuple):
    """A platform's identity for something, which a chat accounts for once and for good."""

    kind: Literal["message", "press", "receipt", "request", "sent"]
    identity: str


class NotLoaded(Exception):
    """A decision needs something that is not in memory. The store loads it and decides again."""

    def __init__(self, needed: str | Key) -> None:
        self.needed = needed


def evolve(subject: Subject | None, record: e.Record) -> Subject:
    match subject, record.event:
        case Post(), _:
            return delivery.evolve(subject, record)
        case Turn(), _:
            return turn.evolve(subject, record)
        case None, e.PostOpened() as opened:
            return delivery.open_post(record, opened)
        case None, e.TurnStarted() as started:
            return turn.start_turn(record, started)
    return conversation.evolve(
        subject if isinstance(subject, Conversation) else Conversation(), record
    )


class Chat:
    def __init__(
        self,
        ref: ChatRef,
        *,
        seq: int = 0,
        now: float = 0.0,
        head: Head | None = None,
        lane: Lane | None = None,
        subjects: dict[str, Subject | None] | None = None,
        horizon: Order | None = None,
    ) -> None:
        self.ref = ref
        self.seq = seq
        self.now = now
        self.head = head or Head()
        self.lane = lane or Lane()
        self.subjects = subjects or {}  # None: known to have no events
        self.horizon = horizon  # queued posts past this place may not be in memory
        self.looked_up: Mapping[Key, str | None] = {}  # the subject that took it; None if free
        self.records: list[e.Record] = []
        self.claims: dict[Key, int] = {}
        self._outbox: Sequence[Post] | None = None  # shared with forks, so never changed in place

    def fork(self, now: float, looked_up: Mapping[Key, str | None]) -> "Chat":
        """A copy to decide on. Time never runs backwards in a chat, whoever's clock is asked."""
        fork = Chat(
            self.ref,
            seq=self.seq,
            now=max(self.now, round(now, 3)),
            head=self.head,
            lane=self.lane,
            subjects=self.subjects.copy(),
            horizon=self.horizon,
        )
        fork.looked_up, fork._outbox = looked_up, self.outbox()
        return fork

    def record(self, event: e.Event, body: e.Body = e.NO_BODY) -> None:
        record = e.Record(self.seq + 1, self.now, event, body)
        if (name := event.subject) is not None:
            new = type(event) in (e.PostOpened, e.TurnStarted)
            self.put(name, evolve(None if new else self._subject(name), record))
        if not self.records and (self.lane.send_after or self.lane.turn_after):
            self.lane = replace(self.lane, send_after=0.0, turn_after=0.0)
        self.head = head.evolve(self.head, record)
        self.seq = record.seq
        self.records.append(record)

    def put(self, name: str, subject: Subject | None) -> None:
        """The outbox is kept in order here, so that a deep backlog does not slow each decision."""
        if isinstance(subject, Post):
            outbox = list(self.outbox())
            if place := self._place(self.subjects.get(name)):
                del outbox[bisect_left(outbox, place, key=_PLACE)]
            if self._place(subject):
                insort(outbox, subject, key=_PLACE)
            self._outbox = outbox
        self.subjects[name] = subject

    def claim(self, key: Key) -> bool:
        """Account for a key with the next event. False if the chat already has.

        True is a guess that the commit checks: if wrong, the decision is made again.
        """
        if self.looked_up.get(key) is not None or key in self.claims:
            return False
        self.claims[key] = self.seq + 1
        return True

    def claimant(self, key: Key) -> str | None:
        """The subject of the event that accounted for a key."""
        if key in self.claims:
            return self.records[self.claims[key] - self.records[0].seq].event.subject
        if key not in self.looked_up:
            raise NotLoaded(key)
        return self.looked_up[key]

    def new_id(self, prefix: str) -> str:
        """The time is part of it, so that ids are not used again after a restore from backup."""
        return f"{prefix}_{digest(self.ref.id, self.seq, self.now)}"

    def find_post(self, id: str) -> Post | None:
        subject = self._subject(id)
        return subject if isinstance(subject, Post) else None

    def post(self, id: str) -> Post:
        post = self._subject(id)
        assert isinstance(post, Post)
        return post

    def find_turn(self, id: str) -> Turn | None:
        subject = self._subject(id)
        return subject if isinstance(subject, Turn) else None

    def turn(self, id: str) -> Turn:
        found = self._subject(id)
        assert isinstance(found, Turn)
        return found

    def running_turn(self, thread: str) -> Turn | None:
        id = self.head.thread(thread).turn
        return self.turn(id) if id else None

    def running_turns(self) -> Iterator[Turn]:
        return (self.turn(each.turn) for each in self.head.threads.values() if each.turn)

    def conversation(self, thread: str) -> Conversation:
        subject = self._subject(e.conversation_subject(thread))
        return subject if isinstance(subject, Conversation) else Conversation()

    def outbox(self) -> Sequence[Post]:
        """The first of the posts that there is something to do for, in order."""
        if self._outbox is None:
            posts = (each for each in self.subjects.values() if isinstance(each, Post))
            self._outbox = sorted(filter(self._place, posts), key=_PLACE)
        return self._outbox

    def unresolved(self) -> Sequence[Post]:
        """The head of the outbox, which has every post with a call in flight or a doubt."""
        outbox = self.outbox()
        return outbox[: bisect_right(outbox, 0.0, key=_QUEUED_AT)]

    def call_in_flight(self) -> e.AttemptStarted | None:
        for post in self.unresolved():
            if post.attempt:
                return post.attempt
        return None

    @property
    def starved(self) -> bool:
        """Whether so much of the window has been worked off that it should be filled again."""
        if self.horizon is None:
            return False
        return self._queued_for_soon() == len(self.outbox()) < WINDOW // 2

    def compact(self, wanted: Iterable[str] = ()) -> None:
        """After a commit: forget its records, and all that no unfinished work needs."""
        self.records, self.claims = [], {}
        outbox = self.outbox()
        needed = self._queued_for_soon() + 1
        if len(outbox) > min(needed, 2 * WINDOW):
            outbox = self._outbox = outbox[: needed if needed <= 2 * WINDOW else WINDOW]
            self.horizon = outbox[-1].place
        keep = {*wanted, e.conversation_subject("")}
        for post in outbox:
            keep.add(post.id)
            if post.replaces:
                keep.update(post.replaces)
        for name, thread in self.head.threads.items():
            keep.add(e.conversation_subject(name))
            if isinstance(running := self.subjects.get(thread.turn or ""), Turn):
                keep.add(running.id)
                keep.update(each.post for each in running.posts[-2:])
        for name in self.subjects.keys() - keep:
            del self.subjects[name]

    def _queued_for_soon(self) -> int:
        return bisect_right(self.outbox(), self.now + SOON_S, key=_QUEUED_AT)

    def _place(self, subject: Subject | None) -> Order | None:
        """None unless it is a post that is queued on this side of the horizon."""
        place = subject.place if isinstance(subject, Post) else None
        return place if place and (self.horizon is None or place <= self.horizon) else None

    def _subject(self, name: str) -> Subject | None:
        if name not in self.subjects:
            raise NotLoaded(name)
        return self.subjects[name]
