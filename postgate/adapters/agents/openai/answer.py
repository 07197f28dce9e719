"""From a model's output to what the person reads, for both APIs."""

from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any, Literal

import anyio
import httpx

from postgate.adapters.agents.remote import Remote
from postgate.adapters.agents.sse import Event
from postgate.domain.agent import AgentFailed, AgentInterrupted, Reply
from postgate.domain.errors import PostgateError

OPEN, CLOSE = "<think>", "</think>"
LINGER_S = 0.25

_LENGTH = "the model reached its length limit"
CUT_OFF = {
    "length": _LENGTH,
    "max_output_tokens": _LENGTH,
    "content_filter": "the provider's content filter stopped the answer",
}
_LASTING_ERRORS = ("invalid_request_error", "invalid_prompt", "insufficient_quota")


class Answer:
    """Writes text without its reasoning, however the tags are split across deltas.

    Reasoning is a <think> block that opens a message, or all that precedes a line starting with
    an unmatched </think>, since some templates put the opening tag in the prompt. Tags anywhere
    else are the answer's own words.
    """

    def __init__(self, reply: Reply) -> None:
        self._reply = reply
        self._state: Literal["start", "thinking", "text"] = "start"
        self._held = ""  # enough of the latest text to find a split tag
        self._opened = False
        self.written = False  # since the last step or prompt

    def write(self, text: str) -> None:
        if self._state != "text":
            text = self._skip_reasoning(text)
        if not text:
            return
        self._reply.write(text)
        self.written = True
        if not self._opened:
            self._drop_unopened_reasoning(text)

    def step(self, name: str, detail: str = "") -> None:
        self.end_message()
        self._reply.step(name, detail)

    def end_message(self) -> None:
        if self._state == "start" and self._held:
            self._reply.write(self._held)
        self._state, self._held, self._opened, self.written = "start", "", False, False

    def cut_off(self, why: str) -> None:
        if not self.written:
            raise AgentFailed(f"no answer: {why}")
        self._reply.write(f"\n\n[Cut off: {why}.]")

    def _skip_reasoning(self, text: str) -> str:
        text, self._held = self._held + text, ""
        position = 0
        while True:
            if self._state == "thinking":
                position = text.find(CLOSE, position)
                if position < 0:
                    self._held = text[-len(CLOSE) + 1 :]
                    return ""
                self._state, position = "start", position + len(CLOSE)
            while text[position : position + 1].isspace():
                position += 1
            head = text[position : position + len(OPEN)]
            if head == OPEN:
                self._state, self._opened = "thinking", True
            elif OPEN.startswith(head):
                self._held = head
                return ""
            else:
                self._state = "text"
                return text[position:]

    def _drop_unopened_reasoning(self, text: str) -> None:
        recent = self._held + text
        self._held = recent[-len(CLOSE) :]
        if "think>" not in recent:
            return
        reasoning, closed, rest = recent.partition(f"\n{CLOSE}")
        if OPEN in reasoning:
            self._opened = True
        elif closed:
            self._reply.rewrite("")
            self._state, self._held, self._opened, self.written = "start", "", True, False
            self.write(rest)


async def read_to_end(
    events: AsyncIterator[Event], take: Callable[[Event], Awaitable[bool]]
) -> None:
    """`take` says whether an event completes the answer. A stream without one was truncated.

    Reading goes on for a moment after it, for a late error and so that the connection can be
    used again.
    """
    complete = False
    with anyio.CancelScope() as lingering:
        try:
            async for event in events:
                if await take(event) and not complete:
                    complete = True
                    lingering.deadline = anyio.current_time() + LINGER_S
        except httpx.TransportError:
            if not complete:
                raise
    if not complete:
        raise AgentInterrupted("the stream ended before the answer was complete")


def failure(
    remote: Remote, error: Any, passing: type[AgentInterrupted] = AgentInterrupted
) -> PostgateError:
    """For an error that is reported under HTTP 200. It is a `passing` one unless it must recur."""
    message = f"{remote.address} reported an error: {remote.cause(error)}"
    if isinstance(error, dict):
        code = error.get("code")
        refused = isinstance(code, int) and 400 <= code < 500 and code not in (408, 429)
        if refused or code in _LASTING_ERRORS or error.get("type") in _LASTING_ERRORS:
            return AgentFailed(message)
    return passing(message)


def payload(remote: Remote, event: Event) -> dict[str, Any]:
    """The event's JSON, unless it is one of the many ways to report an error."""
    try:
        data = event.json()
    except AgentInterrupted:
        if event.name == "error":
            raise failure(remote, event.data) from None
        raise
    if data.get("object") == "response":  # its own status says how it ended
        return data
    if data.get("error") or "error" in (event.name, data.get("object"), data.get("type")):
        raise failure(remote, data.get("error") or data)
    return data
