"""A post: what it should show, what the chat is known to show, and what is in doubt."""

from typing import Literal

from msgspec import Struct, field
from propcache.api import cached_property

from postgate.domain.content import Button, Content, File
from postgate.domain.events import AttemptStarted, PostKind, PostLaidOut

State = Literal["pending", "waiting", "in_doubt", "delivered", "failed", "expired", "cancelled"]
Order = tuple[float, int]

WINDOW_CLOSED = "the platform's reply window has closed"
ERASED = "its content was erased"
RESTORED = "the database was restored from a backup, and it may have been sent since"
UNKNOWN_ID = "(id unknown)"

# Seconds after an unknown attempt at which the chat is checked for its late effects.
SWEEPS_S = {"create": (10, 20, 40, 90, 300, 900), "edit": (60,)}


class Revision(Struct, frozen=True):
    seq: int
    keep: int
    added: str
    final: bool
    blank: bool = False
    buttons: tuple[Button, ...] = ()
    file: File | None = None


class Part(Struct, frozen=True):
    """One platform message, or the place for one."""

    message_id: str | None = None
    shown: str = ""  # the digest of its content; empty for a placeholder, or when unknown
    created_at: float = 0.0
    edits: int = 0
    written_at: float = 0.0  # when the last accepted write began
    stale: str = ""  # the digest of an unknown edit that may yet land; "*" if there are several
    stale_until: float = 0.0
    sealed: str = ""  # the digest of a write after which it takes no other content
    plain: bool = False  # the platform refused its formatting
    marked: bool = False  # as a possible repeat
    vouched: str = ""  # the key of a create that an operator saw; its message id is then ""

    def shows(self, digest: str) -> bool:
        """Whether it shows this content, and no unknown edit is left to write over."""
        return self.shown == digest and (
            self.stale in ("", digest) or self.written_at >= self.stale_until
        )


class Doubt(Struct, frozen=True):
    """A create whose outcome is unknown, and the evidence gathered since."""

    attempt: AttemptStarted
    began_at: float
    quiet_until: float
    looked_at: float | None = None  # None: there is something new to look for
    failed_looks: int = 0
    blind: bool = False
    cursor: str = ""
    fence: str = ""
    messy: bool = False  # other writes of unknown outcome were made while settling it
    resent: bool = False
    held: bool = False
    released: bool = False  # by an operator's retry


class Watch(Struct, frozen=True):
    """An unknown write that is no longer waited for, but may still land."""

    attempt: AttemptStarted
    began_at: float
    since: float
    cursor: str = ""
    looked_at: float = 0.0
    followed_up: bool = False  # it has been looked for after a later send

    @property
    def due_at(self) -> float | None:
        times = (self.since + after for after in SWEEPS_S[self.attempt.action])
        return next((time for time in times if time > self.looked_at), None)


class Post(Struct, frozen=True, kw_only=True, dict=True):
    id: str
    kind: PostKind
    thread: str
    turn: str | None
    reply_to: str
    opened_at: float
    due_at: float  # with `position`, its place in the conversation's order
    position: int
    wanted_at: float  # the deadline counts from here

    revisions: tuple[Revision, ...] = ()
    text: str = ""
    moot: bool = False
    replaces: tuple[str, ...] = ()
    layout: PostLaidOut | None = None
    previews: bool = True  # False once the platform has refused one

    parts: tuple[Part, ...] = ()
    retired: tuple[str, ...] = ()  # deleted once their replacements are visible
    litter: tuple[str, ...] = ()  # stray copies and placeholders
    irremovable: tuple[str, ...] = ()
    doubt: Doubt | None = None
    # After a restore, until it is delivered: since when calls for it may be missing from the log.
    unrecorded_since: float | None = None
    doubted_at: float = 0.0
    watches: tuple[Watch, ...] = ()
    echo: str = ""  # the message id that a receipt gave for the call in flight
    bounced: dict[str, str] = field(default_factory=dict)  # message id: why it failed later
    receipt: str = ""  # the best that the platform has said of it: delivered or read

    attempt: AttemptStarted | None = None  # the call in flight
    attempts: int = 0
    attempted_at: float = 0.0
    failures: int = 0  # in a row
    retry_at: float = 0.0

    ended: Literal["failed", "expired", "cancelled"] | None = None
    paused: bool = False
    reason: str = ""
    settled_at: float | None = None

    # Rendered parts by revision. Only a cache, shared by all versions of this post.
    rendered: dict[int, list[Content]] = field(default_factory=dict)

    @property
    def final(self) -> bool:
        return bool(self.revisions) and self.revisions[-1].final

    @property
    def withdrawn(self) -> bool:
        return bool(self.revisions) and self.revisions[-1].blank

    @property
    def erased(self) -> bool:
        """Its newest revision had content, which is gone."""
        last = self.revisions[-1] if self.revisions else None
        return last is not None and not (last.blank or last.file or self.text)

    @property
    def visible(self) -> bool:
        return any(part.message_id is not None for part in self.parts)

    @property
    def may_be_visible(self) -> bool:
        return self.visible or self.in_doubt or self.attempt is not None

    @property
    def digests(self) -> tuple[str, ...] | None:
        """What each part must show, or None if the newest revision is not laid out yet."""
        current = self.layout and self.layout.revision == len(self.revisions)
        return self.layout.digests if self.layout and current else None

    @property
    def bounce(self) -> str | None:
        """Why a part that the platform accepted did not reach the person after all."""
        ids = (part.message_id for part in self.parts)
        return next((self.bounced[id] for id in ids if id in self.bounced), None)

    @cached_property
    def converged(self) -> bool:
        """Whether the chat shows the newest revision, and nothing else, of this post."""
        digests = self.digests
        return (
            digests is not None
            and len(digests) == len(self.parts)
            and not (self.doubt or self.retired or (self.bounced and self.bounce))
            and all(map(Part.shows, self.parts, digests))
        )

    @property
    def in_doubt(self) -> bool:
        return self.doubt is not None or self.unrecorded_since is not None

    @cached_property
    def state(self) -> State:
        """`pending` reads as `waiting` in the audit while the chat or its channel must wait."""
        if self.final and self.converged:
            return "cancelled" if self.withdrawn else "delivered"
        if self.ended:
            return self.ended
        if self.in_doubt:
            return "in_doubt"
        return "waiting" if self.paused else "pending"

    @cached_property
    def unsettled(self) -> bool:
        """Whether the outbox owes the chat some of its content."""
        if self.ended or self.paused or (self.doubt and self.doubt.held):
            return False
        return bool(self.doubt) or ((self.final or self.previews) and not self.converged)

    @cached_property
    def urgent(self) -> bool:
        """Answers, prompts and notices go before progress and previews."""
        return self.unsettled and (bool(self.doubt) or (self.final and self.kind != "progress"))

    @cached_property
    def queued_at(self) -> float | None:
        """The time that orders it in the outbox, or None if there is nothing to do for it."""
        unsettled = self.unsettled
        if self.attempt or (self.doubt and unsettled):
            return 0.0  # first, so that whoever loads the chat sees that its lane is taken
        if unsettled:
            return self.due_at
        if self.litter:
            return self.opened_at
        return min(filter(None, (watch.due_at for watch in self.watches)), default=None)

    @cached_property
    def place(self) -> Order | None:
        """Where it stands in the outbox. No two posts of a chat share a place."""
        return None if self.queued_at is None else (self.queued_at, self.position)

    @property
    def lost(self) -> list[Doubt | Watch]:
        """Every write of unknown outcome that is still being followed up."""
        return [self.doubt, *self.watches] if self.doubt else list(self.watches)

    def part(self, index: int) -> Part:
        return self.parts[index] if index < len(self.parts) else Part()

    def text_at(self, revision: int) -> str:
        if revision == len(self.revisions):
            return self.text
        text = ""
        for step in self.revisions[:revision]:
            text = text[: step.keep] + step.added
        return text
