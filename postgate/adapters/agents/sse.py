"""Server-sent events, as agent servers really send them."""

import codecs
from collections.abc import AsyncGenerator, Callable, Iterable
from typing import Any

import httpx
from msgspec import Struct

from postgate.adapters.http import MAX_BODY_BYTES
from postgate.adapters.jsons import loads
from postgate.domain.agent import AgentFailed, AgentInterrupted


class Event(Struct, frozen=True, gc=False):
    name: str  # the `event:` field, "error" for an `error:` field, or empty
    data: str

    def json(self) -> dict[str, Any]:
        try:
            value = loads(self.data)
        except ValueError:
            value = None
        if not isinstance(value, dict):
            raise AgentInterrupted("the agent sent an event that is not a JSON object")
        return value


class Parser:
    """Turns chunks, split anywhere, into events. Beyond the standard:

    - an `error:` field is the data of an event named "error";
    - JSON with no framing at all is one event, which runs to the end of the body;
    - the last event needs no blank line after it.
    """

    def __init__(self, max_event_bytes: int = MAX_BODY_BYTES) -> None:
        self._max_event_bytes = max_event_bytes
        self._partial = bytearray()
        self._after_cr = False
        self._unframed = False
        self._name = b""
        self._data = bytearray()

    def feed(self, chunk: bytes) -> list[Event]:
        begun = self._partial or self._data or self._name or self._after_cr
        if not begun and len(chunk) <= self._max_event_bytes and (lines := _only_data(chunk)):
            return [Event("", data) for data in lines]
        return self._feed_lines(chunk)

    def finish(self) -> list[Event]:
        events = self.feed(b"\n\n")
        return [*events, last] if (last := self._dispatch()) else events

    def _feed_lines(self, chunk: bytes) -> list[Event]:
        if self._after_cr:
            chunk = chunk.removeprefix(b"\n")
        self._after_cr = chunk.endswith(b"\r")
        lines = chunk.splitlines()
        rest = lines.pop() if lines and not chunk.endswith((b"\n", b"\r")) else b""
        if lines and self._partial:
            lines[0] = b"".join((self._partial, lines[0]))
            self._partial.clear()
        self._partial += rest
        events = [event for line in lines if (event := self._take(line))]
        if len(self._partial) + len(self._data) > self._max_event_bytes:
            raise AgentFailed(f"the agent sent an event of over {self._max_event_bytes} bytes")
        return events

    def _take(self, line: bytes) -> Event | None:
        if self._unframed:
            self._data += line + b"\n"
            return None
        if not line:
            return self._dispatch()
        field, _, value = line.removeprefix(codecs.BOM_UTF8).partition(b":")
        if field == b"data":
            self._data += value.removeprefix(b" ") + b"\n"
        elif field == b"event":
            self._name = value.strip()
        elif field == b"error":
            self._name = field
            self._data += value.strip() + b"\n"
        elif field.startswith(b"{"):
            self._unframed = True
            self._data += line + b"\n"
        return None

    def _dispatch(self) -> Event | None:
        name, data = self._name, self._data.decode(errors="replace").rstrip("\n")
        self._name = b""
        self._data.clear()
        return Event(name.decode(errors="replace"), data) if data else None


def _only_data(chunk: bytes) -> list[str] | None:
    """Nearly every chunk of a model's answer is whole events, each one line of data."""
    if not (chunk.startswith(b"data: ") and chunk.endswith(b"\n\n")) or b"\r" in chunk:
        return None
    lines = chunk[6:-2].decode(errors="replace").split("\n\ndata: ")
    return lines if all(lines) and "\n" not in "".join(lines) else None


Merge = Callable[[list[Event]], Iterable[Event]]


async def read_events(response: httpx.Response, merge: Merge = iter) -> AsyncGenerator[Event]:
    """`merge` may make fewer of the events that arrived together."""
    parser = Parser()
    async for chunk in response.aiter_raw():
        for event in merge(parser.feed(chunk)):
            yield event
    for event in parser.finish():
        yield event
