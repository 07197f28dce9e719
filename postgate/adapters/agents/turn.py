"""What a function of the `python` kind is given."""

from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import CancelledError
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, overload

from anyio.from_thread import BlockingPortal

from postgate.domain.agent import Attachment, Reply, Request

T = TypeVar("T")


class TurnOver(BaseException):
    """Raised in a blocking function that uses its turn after a stop, a time-out or a shutdown.

    Like a cancellation, it passes through `except Exception`.
    """


class _Asked:
    def __init__(self, request: Request) -> None:
        messages = request.messages
        sender = messages[-1].sender
        assert sender, "a turn answers a person"
        self.id = request.id
        """The same on every run of this turn, so it can serve as an idempotency key."""
        self.text = "\n\n".join(message.text for message in messages)
        """What the person wrote. Messages that arrived together are joined."""
        self.prompt = request.prompt
        """The text for a model: with what it quotes and, in a group, who wrote it."""
        self.sender = sender
        """Who wrote the last of `messages`. In a group, others may have written the rest."""
        self.messages = messages
        self.attachments = tuple(file for message in messages for file in message.attachments)
        self.history = request.history
        self.instructions = request.instructions
        self.conversation = request.conversation
        """Stable until the person starts afresh with /new."""
        self.channel = request.channel
        self.chat = request.chat
        self.thread = request.thread


class Turn(_Asked):
    """One turn of an `async def` agent: what was asked, and the ways to respond."""

    def __init__(self, request: Request, reply: Reply) -> None:
        super().__init__(request)
        self._reply = reply

    def write(self, text: str) -> None:
        """Append Markdown to the answer. Text after a step or a prompt starts a new message."""
        self._reply.write(_text(text))

    def step(self, name: str, detail: str = "") -> None:
        """Show progress. Everyone in the chat sees `name`, so arguments belong in `detail`."""
        self._reply.step(_text(name), _text(detail))

    def stay_silent(self) -> None:
        """End the turn without an answer, on purpose."""
        self._reply.stay_silent()

    async def post(self, text: str) -> None:
        """Post a separate message now."""
        await self._reply.post(_text(text))

    async def attach(self, file: Attachment | Path | str) -> None:
        """Post a file now: bytes of your own, or a path inside the agent's `files_folder`."""
        if isinstance(file, Attachment) and not isinstance(file.data, bytes):
            raise TypeError(f"expected bytes, not {type(file.data).__name__}")
        await self._reply.attach(file if isinstance(file, Attachment) else Path(file))

    async def approve(
        self, action: str, detail: str = "", *, timeout_s: float | None = None
    ) -> bool:
        """Ask for permission and wait. False means that it was refused, or nobody answered.

        If the person chooses "always", the same `action` is not asked about again.
        """
        decision = await self._reply.approve(_text(action), _text(detail), timeout_s=timeout_s)
        return decision in ("once", "always")

    async def ask(
        self, question: str, choices: Sequence[str] = (), *, timeout_s: float | None = None
    ) -> str | None:
        """Ask and wait for one of `choices` or for free text. None means that nobody answered."""
        labels = [_text(choice) for choice in choices]
        return await self._reply.ask(_text(question), labels, timeout_s=timeout_s)


class BlockingTurn(_Asked):
    """One turn of a plain `def` agent. It is a Turn with nothing to await."""

    def __init__(self, request: Request, reply: Reply, portal: BlockingPortal) -> None:
        super().__init__(request)
        self._turn = Turn(request, reply)
        self._portal = portal
        self.over = False
        """A thread cannot be interrupted, so long work should look at this now and then."""

    def write(self, text: str) -> None:
        self._call(partial(self._turn.write, text))

    def step(self, name: str, detail: str = "") -> None:
        self._call(partial(self._turn.step, name, detail))

    def stay_silent(self) -> None:
        self._call(self._turn.stay_silent)

    def post(self, text: str) -> None:
        self._call(partial(self._turn.post, text))

    def attach(self, file: Attachment | Path | str) -> None:
        self._call(partial(self._turn.attach, file))

    def approve(self, action: str, detail: str = "", *, timeout_s: float | None = None) -> bool:
        return self._call(partial(self._turn.approve, action, detail, timeout_s=timeout_s))

    def ask(
        self, question: str, choices: Sequence[str] = (), *, timeout_s: float | None = None
    ) -> str | None:
        return self._call(partial(self._turn.ask, question, choices, timeout_s=timeout_s))

    @overload
    def _call(self, action: Callable[[], Awaitable[T]]) -> T: ...
    @overload
    def _call(self, action: Callable[[], None]) -> None: ...
    def _call(self, action: Callable[[], Any]) -> Any:
        """Runs on the gateway's loop, and waits, so a flood of calls cannot pile up."""
        try:
            return self._portal.call(action)
        except CancelledError:
            raise TurnOver from None
        except RuntimeError:
            if self.over:
                raise TurnOver from None
            raise


def _text(value: object) -> str:
    """A wrong type must fail in the function that passed it, not later in the store."""
    if not isinstance(value, str):
        raise TypeError(f"expected text, not {type(value).__name__}")
    return value
