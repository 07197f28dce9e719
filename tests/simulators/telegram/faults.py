"""The ways a call can go wrong, and the rules that choose which calls do.

A fault's `write` says what becomes of the request itself: "lost", "applied", or "late", which
holds it until `land_late()` or for `late_s` seconds.
"""

from collections.abc import Callable
from dataclasses import dataclass, field


class ApiError(Exception):
    def __init__(self, status, description, **parameters):
        self.status, self.description, self.parameters = status, description, parameters


def bad_request(words):
    return ApiError(400, f"Bad Request: {words}")


def too_many_requests(seconds):
    return ApiError(429, f"Too Many Requests: retry after {seconds}", retry_after=seconds)


@dataclass(frozen=True)
class Fault:
    write: str = field(default="lost", kw_only=True)
    late_s: float | None = field(default=None, kw_only=True)

    def __post_init__(self):
        assert self.write in ("lost", "applied", "late")


@dataclass(frozen=True)
class Refuse(Fault):
    status: int = 400
    description: str = "Bad Request: chat not found"


@dataclass(frozen=True)
class Flood(Fault):
    """A 429, and a wait during which the chat refuses every call."""

    seconds: int

    def __post_init__(self):
        assert self.write == "lost" or self.seconds <= 8, "a longer wait is a true refusal"


@dataclass(frozen=True)
class ServerError(Fault):
    """500 comes from the Bot API as JSON, any other status from the proxy before it as HTML."""

    status: int = 502


@dataclass(frozen=True)
class Drop(Fault):
    """The connection closes without a reply."""


@dataclass(frozen=True)
class Hang(Fault):
    """No reply comes, until the caller gives up."""


@dataclass(slots=True)
class Call:
    method: str
    chat: int | None
    params: dict
    at: float  # time.monotonic()
    fault: Fault | None = None
    status: int | None = None  # None until there is a reply

    @property
    def text(self):
        return self.params.get("text", "")


@dataclass
class Rule:
    choose: Callable[[Call], Fault | None]
    skip: int
    times: float
    hits: int = 0

    def fault_for(self, call):
        if (fault := self.choose(call)) is None:
            return None
        if self.skip:
            self.skip -= 1
            return None
        self.hits += 1
        return fault
