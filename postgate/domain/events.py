"""Everything that can happen in a chat. Stored events are read for ever: only add optional fields.

Events hold decisions and ids. Whatever a person or an agent wrote is in the record's `Body`,
which is stored apart so that it can be erased.
"""

from typing import Any, Literal

from msgspec import Struct

from postgate.domain.content import Button, File
from postgate.domain.inbound import FileRef, Quote
from postgate.domain.outcomes import Result

FORMAT = 1

PostKind = Literal["answer", "progress", "prompt", "notice", "file", "message"]
Action = Literal["create", "placeholder", "edit", "delete", "look"]
Trigger = Literal["due", "retry", "repeat", "resend", "sweep", "restore"]
TurnOutcome = Literal["answered", "silent", "stopped", "failed"]
Use = Literal["turn", "command", "answer", "refused"]
Break = Literal["unreachable", "unstarted", "broke", "crashed", "shutdown"]
Decision = Literal["once", "always", "deny", "answered", "expired", "lapsed"]


class Body(Struct, frozen=True, omit_defaults=True):
    text: str = ""
    name: str = ""
    quote: Quote | None = None
    buttons: tuple[Button, ...] = ()
    files: tuple[FileRef, ...] = ()  # inbound
    file: File | None = None  # outbound
    data: Any = None


class _Event(Struct, frozen=True, omit_defaults=True, tag=True):
    @property
    def subject(self) -> str | None:
        """The post, turn or conversation whose state this event changes."""
        return None


# The chat as a whole


class Waiting(Struct, frozen=True, omit_defaults=True):
    """A message that no turn has taken yet."""

    seq: int
    message_id: str
    sender: str
    at: float
    agent: str
    route: int | None = None
    hold_s: float = 0.0  # more of a split paste may follow


class MessageReceived(_Event, frozen=True):
    thread: str
    message_id: str
    sender: str
    use: Use
    agent: str = ""
    route: int | None = None
    hold_s: float = 0.0
    direct: bool = True
    from_bot: bool = False


class ButtonPressed(_Event, frozen=True):
    sender: str
    post: str


class DecisionRefused(_Event, frozen=True):
    thread: str
    by: str


class RetryAsked(_Event, frozen=True):
    thread: str
    messages: tuple[Waiting, ...]
    by: str


class WaitingCancelled(_Event, frozen=True):
    thread: str
    by: str
    sender: str | None = None  # only this one's messages


class FloodWaitImposed(_Event, frozen=True):
    until: float


class ChannelPaused(_Event, frozen=True):
    by: str


class ChannelResumed(_Event, frozen=True):
    by: str


class ProjectionsRebuilt(_Event, frozen=True):
    by: str


class ContentErased(_Event, frozen=True):
    """Of the events before this one: all, a thread's, or a sender's."""

    by: str
    sender: str | None = None
    thread: str | None = None


class ErasureFinished(_Event, frozen=True):
    target: str
    by: str


class HistoryRemoved(_Event, frozen=True):
    """Retention has removed earlier events. `head` is what they had all come to."""

    head: dict[str, Any]


class RestoreNoticed(_Event, frozen=True):
    sign: str


class ShutdownBegan(_Event, frozen=True):
    context: dict[str, Any]


# A conversation's lasting choices


def conversation_subject(thread: str) -> str:
    return f"c_{thread}"


class _ConversationEvent(_Event, frozen=True):
    thread: str

    @property
    def subject(self) -> str:
        return conversation_subject(self.thread)


class ConversationBegun(_ConversationEvent, frozen=True):
    """Forgets all that came before. Body: a title as `name`, and opening history as `data`."""

    by: str


class AgentChosen(_ConversationEvent, frozen=True):
    agent: str
    by: str


class ActionAllowed(_ConversationEvent, frozen=True):
    action: str  # a digest of the agent and its name for the action
    by: str


class SessionRemembered(_ConversationEvent, frozen=True):
    agent: str


# A turn


class _TurnEvent(_Event, frozen=True):
    turn: str

    @property
    def subject(self) -> str:
        return self.turn


class TurnStarted(_TurnEvent, frozen=True):
    thread: str
    messages: tuple[Waiting, ...]
    owner: int  # the epoch of the process that runs it


class RunStarted(_TurnEvent, frozen=True):
    owner: int


class RunEnded(_TurnEvent, frozen=True):
    """The turn goes on, but nobody runs it now."""

    why: Break
    cause: str
    retry_at: float


class CheckpointSaved(_TurnEvent, frozen=True):
    pass


class StepTaken(_TurnEvent, frozen=True):
    name: str


class TurnPosted(_TurnEvent, frozen=True):
    """The turn's output goes to this post from here on."""

    post: str
    kind: PostKind
    file: str = ""


class PromptOpened(_TurnEvent, frozen=True):
    post: str
    key: str
    kind: Literal["approval", "question"]
    expires_at: float
    action: str = ""


class PromptClosed(_TurnEvent, frozen=True):
    post: str
    thread: str
    decision: Decision
    by: str = ""


class TurnEnded(_TurnEvent, frozen=True):
    thread: str
    outcome: TurnOutcome
    post: str | None = None  # its last word: the answer, or the notice that stands in for one
    cause: str = ""


# A post


class PostEvent(_Event, frozen=True):
    post: str

    @property
    def subject(self) -> str:
        return self.post


class PostOpened(PostEvent, frozen=True):
    kind: PostKind
    thread: str = ""
    turn: str | None = None
    reply_to: str = ""
    delay_s: float = 0.0
    topic: str = ""  # no second notice on this topic is posted for `topic_s`
    topic_s: float = 0.0


class PostRevised(PostEvent, frozen=True):
    """The wanted text is the first `keep` characters of the last one, then the body's text."""

    keep: int = 0
    final: bool = False
    blank: bool = False  # nothing is wanted any more
    moot: bool = False  # its turn is over, so it is not worth a new message
    replaces: tuple[str, ...] = ()  # posts to remove once this one is delivered


class PostLaidOut(PostEvent, frozen=True):
    """Where a revision was split, and a digest of what each part must show."""

    revision: int
    lengths: tuple[int, ...]
    digests: tuple[str, ...]


class AttemptStarted(PostEvent, frozen=True):
    number: int
    action: Action
    owner: int
    key: str
    quiet_s: float  # how long it is given to land if its outcome is unknown
    part: int = 0
    revision: int = 0
    digest: str = ""
    message_id: str = ""
    trigger: Trigger = "due"
    about: int = 0  # for a look or a sweep: the number of the unknown attempt
    seals: bool = False  # once this has landed, the message takes no other content


class AttemptEnded(PostEvent, frozen=True):
    number: int
    result: Result
    retry_at: float = 0.0


class LateReportNoted(PostEvent, frozen=True):
    """The true outcome of an attempt that had already been recorded as unknown."""

    attempt: AttemptStarted
    result: Result
    fresh: bool  # it names no message that the log already accounts for


class ReceiptNoted(PostEvent, frozen=True):
    message_id: str
    status: Literal["sent", "delivered", "read", "failed"]
    key: str = ""  # set if this is the first that the log hears of the message
    detail: str = ""


class PartRetired(PostEvent, frozen=True):
    """It can no longer be edited, so it and the parts after it get replacements."""

    part: int


class PostDoubted(PostEvent, frozen=True):
    """The database was restored from a backup. Any of this post may have been sent `since`."""

    since: float


class DoubtDecided(PostEvent, frozen=True):
    """What follows when no more evidence is to be had.

    fill: the create did not land, so its content goes into the fence.
    fill_marked: the same, but absence is unproved, so it is marked as a possible repeat.
    abandon: the part is no longer wanted.
    hold: it is left to the operator.
    """

    decision: Literal["fill", "fill_marked", "abandon", "hold"]


class DoubtSettled(PostEvent, frozen=True):
    """An operator has seen that the create in doubt was shown."""

    by: str


class CleanupAbandoned(PostEvent, frozen=True):
    """Strays are no longer looked for or deleted."""

    reason: str


class PostEnded(PostEvent, frozen=True):
    state: Literal["expired", "cancelled"]
    reason: str
    by: str = ""


class PostRetried(PostEvent, frozen=True):
    by: str


class PostPaused(PostEvent, frozen=True):
    by: str


class PostResumed(PostEvent, frozen=True):
    by: str


Event = (
    MessageReceived
    | ButtonPressed
    | DecisionRefused
    | RetryAsked
    | WaitingCancelled
    | FloodWaitImposed
    | ChannelPaused
    | ChannelResumed
    | ProjectionsRebuilt
    | ContentErased
    | ErasureFinished
    | HistoryRemoved
    | RestoreNoticed
    | ShutdownBegan
    | ConversationBegun
    | AgentChosen
    | ActionAllowed
    | SessionRemembered
    | TurnStarted
    | RunStarted
    | RunEnded
    | CheckpointSaved
    | StepTaken
    | TurnPosted
    | PromptOpened
    | PromptClosed
    | TurnEnded
    | PostOpened
    | PostRevised
    | PostLaidOut
    | AttemptStarted
    | AttemptEnded
    | LateReportNoted
    | ReceiptNoted
    | PartRetired
    | PostDoubted
    | DoubtDecided
    | DoubtSettled
    | CleanupAbandoned
    | PostEnded
    | PostRetried
    | PostPaused
    | PostResumed
)

NO_BODY = Body()


class Record(Struct, frozen=True):
    """An event in its chat's stream. `seq` counts from 1, and only retention leaves gaps."""

    seq: int
    at: float  # Unix time on the database's clock
    event: Event
    body: Body = NO_BODY
