"""Calling a platform over HTTP, and what each way of failing proves unless it says otherwise."""

import math
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from contextlib import contextmanager
from email.utils import mktime_tz, parsedate_tz
from functools import wraps
from typing import Any, Literal, ParamSpec, TypeVar

import httpx
import msgspec
from pydantic import SecretStr

from postgate.adapters.http import NEVER_SENT, Http
from postgate.adapters.jsons import loads
from postgate.domain.errors import Misconfigured, PostgateError, Unreachable
from postgate.domain.outcomes import NotSent, Outcome, Refused, Throttled, Unknown
from postgate.domain.text import storable

P = ParamSpec("P")
T = TypeVar("T")
Failure = NotSent | Throttled | Refused | Unknown

CALL_TIMEOUT_S = 30.0
UPLOAD_TIMEOUT_S = 120.0
UNSTATED_WAIT_S = 5.0
MAX_DETAIL_CHARS = 300


class Failed(Exception):
    """A call that brought no result. `code` is the platform's own name for the error."""

    def __init__(self, outcome: Failure, status: int = 0, code: str = "") -> None:
        super().__init__(
            f"rate limited for {outcome.wait_s:g} s"
            if isinstance(outcome, Throttled)
            else outcome.detail
        )
        self.outcome = outcome
        self.status = status
        self.code = code
        self.for_good = isinstance(outcome, Refused)
        self.wait_s = outcome.wait_s if isinstance(outcome, Throttled | Unknown) else 0.0

    def for_operator(self, platform: str) -> PostgateError:
        """What `identify`, `listen` and `download` raise."""
        if self.status == 401:
            return Misconfigured(f"{platform} does not accept the credentials: {self}")
        turned_away = 300 <= self.status < 500 and self.status != 408
        if self.for_good or (turned_away and not isinstance(self.outcome, Throttled)):
            return Misconfigured(f"{platform} refused the request: {self}")
        return Unreachable(f"{platform} is not available: {self}", self.wait_s)


async def request(
    http: Http, method: str, url: str, *, timeout_s: float = CALL_TIMEOUT_S, **options: Any
) -> tuple[httpx.Response, bytes]:
    """`Http.fetch`, raising Failed if no reply came. The status is the caller's to judge."""
    try:
        return await http.fetch(method, url, timeout_s=timeout_s, **options)
    except httpx.TransportError as error:
        failure = NotSent if isinstance(error, NEVER_SENT) else Unknown
        raise Failed(failure(str(error))) from None


def classify(
    response: httpx.Response,
    said: str | None,
    *,
    wait_s: float = 0.0,
    scope: Literal["chat", "account"] = "chat",
) -> Failure:
    """What a reply without a result proves, by its status alone.

    `said` is the platform's error after `redact`, or None if the body is not the platform's: a
    proxy may answer anything after passing the request on. `wait_s` overrides Retry-After.
    """
    status = response.status_code
    wait_s = wait_s or retry_after(response)
    if status == 429:
        return Throttled(wait_s or UNSTATED_WAIT_S, scope)
    if said is None:
        return Unknown(f"HTTP {status} with a body that is not the platform's", wait_s)
    detail = f"HTTP {status} {said}"
    if status == 408 or not 400 <= status < 500:
        return Unknown(detail, wait_s)
    # Credentials are about the account, not the message, and an operator can mend them.
    return NotSent(detail) if status == 401 else Refused(detail)


def retry_after(response: httpx.Response) -> float:
    """Retry-After in seconds, whether it is a number or a date; 0 if it says nothing."""
    header = response.headers.get("retry-after", "")
    try:
        wait_s = float(header)
    except ValueError:
        date = parsedate_tz(header)
        wait_s = mktime_tz(date) - time.time() if date else 0.0
    return wait_s if 0 < wait_s < math.inf else 0.0


def redact(text: str, *secrets: SecretStr | str | None) -> str:
    """A platform's words, fit to be stored. An error may quote the request."""
    for secret in secrets:
        if value := secret.get_secret_value() if isinstance(secret, SecretStr) else secret:
            text = text.replace(value, "***")
    return storable(text)[:MAX_DETAIL_CHARS]


def parse(data: bytes | str, shape: type[T]) -> T | None:
    """None unless it is JSON of that shape."""
    try:
        return msgspec.convert(loads(data), shape)
    except (ValueError, RecursionError, msgspec.ValidationError):
        return None


def as_outcome(call: Callable[P, Awaitable[Outcome]]) -> Callable[P, Coroutine[Any, Any, Outcome]]:
    """Decorates `create`, `edit` and the like, so that a Failed inside becomes their outcome."""

    @wraps(call)
    async def classified(*args: P.args, **kwargs: P.kwargs) -> Outcome:
        try:
            return await call(*args, **kwargs)
        except Failed as failed:
            return failed.outcome

    return classified


@contextmanager
def showing_nothing() -> Iterator[None]:
    """Around a step that no chat can see, such as an upload: its doubt is not the message's."""
    try:
        yield
    except Failed as failed:
        if not isinstance(failed.outcome, Unknown):
            raise
        outcome: Failure = Throttled(failed.wait_s) if failed.wait_s else NotSent(str(failed))
        if failed.status == 413:  # usually from a proxy before the platform
            outcome = Refused("HTTP 413: the server takes no file of this size")
        raise Failed(outcome, failed.status, failed.code) from None


@contextmanager
def for_operator(platform: str) -> Iterator[None]:
    """Around `identify` and `listen`: a Failed inside becomes Misconfigured or Unreachable."""
    try:
        yield
    except Failed as failed:
        raise failed.for_operator(platform) from None
