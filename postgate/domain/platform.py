"""The contract between postgate and a chat platform.

An adapter is a class registered under the entry point group `postgate.platforms`. It implements
`Platform`, and whichever of the `Can...` protocols its platform supports. It translates and
classifies: SQL, retries, sleeping and splitting all belong to the core.
"""

from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple, Protocol, TypeVar, runtime_checkable

from postgate.domain.content import Content, File, TextLimit
from postgate.domain.inbound import FileRef, Inbound, Press
from postgate.domain.outcomes import Looked, Outcome
from postgate.domain.policy import ChannelSettings

T = TypeVar("T")


class Pace(NamedTuple):
    """`burst` calls at once, then one every `interval_s`."""

    interval_s: float
    burst: int = 1


@dataclass(frozen=True, kw_only=True)
class Abilities:
    text: TextLimit
    # Shortest interval first. Typing hints count against the first pace only.
    chat_paces: tuple[Pace, ...] = ()
    group_paces: tuple[Pace, ...] = ()
    account_pace: Pace | None = None
    account_edit_pace: Pace | None = None  # where edits have a budget of their own
    edit_budget: int | None = None  # edits that one message can take
    edit_window_s: float | None = None  # how long after its creation a message can be edited
    # Only a message whose content is `streaming` can be edited: the first other write seals it.
    edits_previews_only: bool = False
    reply_window_s: float | None = None  # how long after a person wrote the bot may write
    # Replies that one inbound message allows. An answer is cut so as to leave one for a notice,
    # and a create that is repeated under its key gets the context that it had at first.
    reply_quota: int | None = None
    max_file_bytes: int = 0  # outbound
    # A create's key comes back in a Receipt, normally within `quiet_s`.
    receipts: bool = False
    # How long repeating a create under its key returns the first message instead of a second.
    key_window_s: float = 0.0
    # How long a lost call is given to land before it is fenced or written over.
    quiet_s: float = 5.0
    preview_interval_s: float = 1.0
    typing_lasts_s: float = 5.0
    choices: Literal["buttons", "reactions", "text"] = "text"
    # A message this long may be the first piece of a paste that the sender's client split.
    paste_size: int | None = None
    # The account has one connection, so only the process that listens is asked to send.
    sends_while_listening: bool = False


class Identity(NamedTuple):
    account: str  # stable, and unique among all accounts of this platform
    name: str  # for operators, such as "@my_bot"


class Destination(NamedTuple):
    chat: str
    thread: str = ""
    reply_to: str = ""  # a create goes out even if this message has been deleted
    context: str = ""  # the latest Message.context in this chat


class Sighting(NamedTuple):
    """A message id, inbound or outbound, that the log accounts for."""

    chat: str
    message_id: str
    earlier: bool  # it was certainly on record before the lost create began


@dataclass(frozen=True, kw_only=True)
class Search:
    """Everything known about a create whose outcome is unknown."""

    to: Destination
    key: str
    content: Content
    began_at: float  # Unix time
    # From all chats of the account: the latest before the create began, and those since.
    # None of them is ever reported as a copy or as litter.
    sightings: Sequence[Sighting]
    fence: str = ""  # the id of a placeholder created after it, if there is one
    cursor: str = ""


class Inbox(Protocol):
    """Where an adapter puts what arrives."""

    @property
    def cursor(self) -> str | None:
        """The position last stored for this account, by any replica."""

    async def store(self, items: Sequence[Inbound], cursor: str | None = None) -> None:
        """Commit the items in order, then the cursor. Acknowledge only after this returns.

        Redelivered items are recognised and ignored.
        """

    def heard(self, within_s: float) -> None:
        """Report that receiving works, and that it is deaf if not reported again `within_s`."""

    async def insist(self, read: Callable[[], Awaitable[T]]) -> T:
        """Repeat a read while it raises Unreachable, a few times and after the wait that it names.

        It is for a catch-up beside a live connection, which raising from `listen` would close.
        """


class Platform(Protocol):
    Settings: ClassVar[type[ChannelSettings]]

    def __init__(self, settings: Any) -> None:
        """Do no I/O here."""

    @property
    def abilities(self) -> Abilities: ...

    async def identify(self) -> Identity:
        """Check the credentials, or raise Misconfigured or Unreachable.

        This succeeds before any other call is made, and is repeated to see whether an outage
        is over.
        """

    async def listen(self, inbox: Inbox) -> None:
        """Receive until cancelled, on one replica at a time.

        Raise on any failure: the gateway starts it again with back-off. An adapter that
        receives by webhook registers it here, reports `heard(math.inf)` and waits for ever.
        """

    async def create(self, to: Destination, content: Content, key: str) -> Outcome:
        """Post one message. `key` is at most 25 letters and digits, unique to this payload."""

    async def aclose(self) -> None: ...


@runtime_checkable
class CanEdit(Protocol):
    async def edit(self, to: Destination, message_id: str, content: Content, key: str) -> Outcome:
        """Replace a message's whole content, buttons included."""


@runtime_checkable
class CanDelete(Protocol):
    async def delete(self, to: Destination, message_id: str, key: str) -> Outcome: ...


@runtime_checkable
class CanFind(Protocol):
    async def find(self, search: Search) -> Looked:
        """Look for a lost create, with a bounded number of calls.

        Any message that the search itself has to post is a PLACEHOLDER, reported as litter.
        """


@runtime_checkable
class CanDownload(Protocol):
    def download(self, file: FileRef) -> AsyncGenerator[bytes, None]:
        """Stream a file, from the platform's own hosts or the configured address only.

        Raise Unreachable if another try may work, and any other PostgateError if not.
        """


class Upload(NamedTuple):
    file: File
    chunks: Callable[[], AsyncIterator[bytes]]  # each call starts from the beginning


@runtime_checkable
class CanSendFiles(Protocol):
    async def create_file(self, to: Destination, upload: Upload, key: str) -> Outcome:
        """Like `create`. A failure in a step that shows nothing yet is NotSent, not Unknown."""


@runtime_checkable
class CanType(Protocol):
    async def typing(self, to: Destination) -> Outcome: ...


@runtime_checkable
class CanAcknowledge(Protocol):
    async def acknowledge(self, press: Press, text: str) -> Outcome:
        """Tell the person who pressed a button, and nobody else, what came of it."""


@runtime_checkable
class CanListCommands(Protocol):
    async def list_commands(self, commands: Mapping[str, str]) -> Outcome:
        """Put command names (without the slash) and descriptions in the platform's menu."""


class Webhook(NamedTuple):
    headers: Mapping[str, str]  # looked up in lower case
    body: bytes
    method: str = "POST"  # some platforms verify an address with a GET
    query: str = ""  # as it was sent


class WebhookReply(NamedTuple):
    status: int
    body: bytes = b""
    media_type: str = "text/plain"


@runtime_checkable
class CanReceiveWebhooks(Protocol):
    async def receive(self, request: Webhook, inbox: Inbox) -> WebhookReply:
        """Verify the request, store what it holds and say how to answer. Runs on any replica."""


class Finding(NamedTuple):
    level: Literal["ok", "warning", "problem"]
    text: str


@runtime_checkable
class CanDiagnose(Protocol):
    async def diagnose(self, chat: str | None) -> Sequence[Finding]:
        """Checks for `postgate doctor`. Only `chat`, if given, may be posted to."""
