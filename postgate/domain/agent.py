"""The contract between postgate and an agent.

An adapter is a class registered under the entry point group `postgate.agents`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Literal, Protocol, runtime_checkable

from postgate.domain.errors import PostgateError
from postgate.domain.inbound import Quote, Sender
from postgate.domain.policy import AgentSettings

Approval = Literal["once", "always", "deny", "expired"]
Json = Mapping[str, Any]


@dataclass(frozen=True)
class Attachment:
    name: str
    media_type: str
    data: bytes = field(repr=False)


@dataclass(frozen=True)
class Said:
    """One entry of a conversation. The agent's own entries have no sender."""

    text: str
    sender: Sender | None = None
    quote: Quote | None = None
    in_group: bool = False
    attachments: tuple[Attachment, ...] = ()

    @property
    def role(self) -> Literal["user", "assistant"]:
        return "user" if self.sender else "assistant"

    @property
    def prompt(self) -> str:
        """The text as a model should read it: with what it quotes and, in a group, who wrote it."""
        text = self.text
        if self.in_group and self.sender:
            text = f"{self.sender.name or self.sender.id}: {text}"
        if self.quote:
            whose = "your message" if self.quote.ours else self.quote.author or "a message"
            quoted = "\n".join(f"> {line}" for line in self.quote.text.splitlines())
            text = f"[Replying to {whose}]\n{quoted}\n\n{text}"
        return text


@dataclass(frozen=True, kw_only=True)
class Request:
    """What an agent is asked in one turn."""

    id: str  # the turn's id, the same on every run of it
    conversation: str  # opaque and stable until the person starts afresh with /new
    channel: str = ""
    chat: str = ""
    thread: str = ""
    messages: Sequence[Said]
    history: Sequence[Said] = ()
    instructions: str = ""
    session: Json = field(default_factory=dict)  # from Reply.remember, in this conversation
    checkpoint: Json | None = None  # from Reply.checkpoint: resume that work, do not start it again

    @property
    def prompt(self) -> str:
        return "\n\n".join(message.prompt for message in self.messages)


class Reply(Protocol):
    """Where an agent puts its work. The plain methods only buffer, and never wait."""

    def write(self, text: str) -> None:
        """Append Markdown. Text that follows a step or a prompt starts a new message."""

    def rewrite(self, text: str) -> None:
        """Replace all that was written since the last step or prompt."""

    def step(self, name: str, detail: str = "") -> None:
        """Report a tool call. `name` is shown to everyone, so arguments belong in `detail`."""

    def stay_silent(self) -> None:
        """End the turn without an answer, on purpose."""

    async def post(self, text: str) -> None:
        """Post a message of its own now. An answer with the same words is not shown again."""

    async def attach(self, file: Attachment | Path) -> None:
        """Post a file now. A path must lead to a file inside the agent's `files_folder`."""

    async def approve(
        self, action: str, detail: str = "", *, key: str = "", timeout_s: float | None = None
    ) -> Approval:
        """Ask for permission and wait. "always" covers this `action` in this conversation.

        A resumed run that asks with the same `key` gets the same prompt, or its decision.
        """

    async def ask(
        self,
        question: str,
        choices: Sequence[str] = (),
        *,
        key: str = "",
        timeout_s: float | None = None,
    ) -> str | None:
        """Ask a question and wait for a choice or free text. None means nobody answered."""

    async def checkpoint(self, state: Json) -> None:
        """Store how to resume this turn. Whoever takes it over gets `Request.checkpoint`.

        A resumed run writes the text since the last step or prompt again from its start.
        """

    async def remember(self, session: Json) -> None:
        """Store what later turns of this conversation get as `Request.session`."""

    @property
    def stopped(self) -> bool:
        """Why the run is being cancelled: True if the turn is over and remote work should be
        stopped too, False if another process may resume it."""


class AgentFailed(PostgateError):
    """The agent refused or failed, and asking again would not help. The cause goes to the audit."""


class AgentInterrupted(PostgateError):
    """The run broke off after its request may have left, so the work may have taken effect."""


class AgentLost(AgentInterrupted):
    """The checkpoint leads nowhere any more, so resuming again would not help."""


class BadGateway(AgentInterrupted):
    """A proxy got no answer from the agent, which may be down or may have begun the work.

    An agent whose turns may be run again is waited for. Any other counts as interrupted.
    """


class Agent(Protocol):
    Settings: ClassVar[type[AgentSettings]]

    def __init__(self, settings: Any) -> None:
        """Do no network I/O here."""

    @property
    def rerun(self) -> Literal["always", "until_tools", "never"]:
        """Whether an interrupted turn may start again, unless the `rerun` setting says.

        until_tools: only while this agent has never reported a step.
        """

    async def check(self) -> str:
        """Describe the agent in a line, at no cost, or raise Misconfigured or Unreachable."""

    async def run(self, request: Request, reply: Reply) -> None:
        """Do one turn, and return only if it is complete. Never retry.

        Raise Unreachable only if this call provably started no work: the turn then waits for
        the agent to come back. Otherwise raise AgentInterrupted or AgentFailed.
        """

    async def aclose(self) -> None: ...


@runtime_checkable
class CanCallOff(Protocol):
    """An agent whose work goes on while no run is following it."""

    async def call_off(self, checkpoint: Json) -> None:
        """Stop the work behind this checkpoint. Work that has already ended is no error.

        After Unreachable or AgentInterrupted it is called again.
        """
