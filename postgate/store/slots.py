"""One chat as this process knows it, and the changes that are waiting to be made to it."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from msgspec.structs import replace

from postgate.domain.agenda import Entry, agenda_of
from postgate.domain.chat import Chat, ChatRef, Key, NotLoaded
from postgate.domain.errors import PostgateError
from postgate.store.promise import Promise

log = logging.getLogger(__name__)
T = TypeVar("T")

MAX_CHANGES = 200  # to one chat in one commit
BROKEN_FOLLOWER_S = 30.0


class Effect(NamedTuple):
    """Work that may begin only once the decision behind it is committed."""

    begin: Callable[[], object]
    undo: Callable[[], None] = lambda: None


# Adds its own decisions to every commit, so that starting a turn or a call costs no extra one.
# The flag says that the chat has had its wait on the agenda.
Follower = Callable[[Chat, bool, list[Effect]], None]


class Change(Promise[T]):
    """A decision that has been handed to the log. Await `result` for what it returned."""

    __slots__ = ("decide",)

    def __init__(self, decide: Callable[[Chat], T]) -> None:
        super().__init__()
        self.decide = decide


@dataclass(slots=True)
class Decided:
    """A chat after its waiting changes, not yet committed."""

    slot: "Slot"
    before: Chat
    after: Chat
    values: list[object] = field(default_factory=list)  # one for each change that it covers
    effects: list[Effect] = field(default_factory=list)
    agenda: tuple[Entry, ...] = ()

    @property
    def writes(self) -> bool:
        return bool(self.after.records or self.after.claims) or self.after.lane != self.before.lane

    @property
    def outdates_agenda(self) -> bool:
        """The chat was found due, but as it now stands it is not."""
        return not any(not entry.owner and entry.due_at <= self.after.now for entry in self.agenda)

    def undo(self) -> None:
        for effect in self.effects:
            effect.undo()


@dataclass(slots=True, eq=False)
class Slot:
    ref: ChatRef
    chat: Chat | None = None
    version: int = 0
    agenda: tuple[Entry, ...] | None = None  # as this process last stored it
    newest: int = 0  # the highest version that it has heard of
    stale: bool = False
    forgotten: bool = False  # to be read from its start
    fresh: bool = False  # read after every waiting change was asked for
    wanted: set[str] = field(default_factory=set)
    keys: set[Key] = field(default_factory=set)
    looked_up: dict[Key, str | None] = field(default_factory=dict)
    changes: list[Change[Any]] = field(default_factory=list)
    limit: int = MAX_CHANGES  # 1 while a change that the database refuses is being singled out
    watchers: list[Callable[[Chat], None]] = field(default_factory=list)
    invited: bool = False
    urgent: bool = False  # not all that it waits for came in bulk
    busy: bool = False
    again: bool = False
    conflicts: int = 0

    @property
    def needs_load(self) -> bool:
        return self.chat is None or self.stale or self.newest > self.version or self.chat.starved

    def decide(self, now: float, followers: Sequence[Follower]) -> Decided | None:
        """Run the waiting changes on a copy of the chat. None if more has to be loaded first."""
        assert self.chat is not None
        self.changes = [change for change in self.changes if not change.abandoned]
        decided = Decided(self, self.chat, self.chat.fork(now, self.looked_up))
        chat, changes = decided.after, self.changes[: self.limit]
        chat.ref = self.ref
        try:
            for change in changes:
                decided.values.append(change.decide(chat))
            for follower in followers:
                follower(chat, self.invited, decided.effects)
            decided.agenda = agenda_of(chat)
        except NotLoaded as missing:
            decided.undo()
            self.need(missing.needed, *chat.claims)
            return None
        except Exception as error:
            decided.undo()
            if len(decided.values) < len(changes):
                if not isinstance(error, PostgateError):
                    log.exception(
                        "A change to chat %s of %s failed", chat.ref.chat, chat.ref.channel
                    )
                self.changes.pop(len(decided.values)).fail(error)
                return self.decide(now, followers)
            if not followers:
                raise
            return self._without_followers(now)
        return decided

    def need(self, *needed: str | Key) -> None:
        self.stale = True
        for each in needed:
            if isinstance(each, Key):
                self.keys.add(each)
            else:
                self.wanted.add(each)

    def finish_reading(self) -> None:
        self.wanted, self.keys, self.limit = set(), set(), MAX_CHANGES

    def fail(self, error: Exception, count: int | None = None) -> None:
        failed = self.changes[:count]
        self.changes, self.chat, self.stale = self.changes[len(failed) :], None, False
        self.finish_reading()
        for change in failed:
            change.fail(error)

    def _without_followers(self, now: float) -> Decided | None:
        """A fault in planning must not keep a chat's messages and reports out of the log."""
        log.exception("Cannot plan for chat %s of %s", self.ref.chat, self.ref.channel)
        if decided := self.decide(now, ()):
            chat, later = decided.after, now + BROKEN_FOLLOWER_S
            chat.lane = replace(chat.lane, send_after=later, turn_after=later)
            decided.agenda = agenda_of(chat)
        return decided
