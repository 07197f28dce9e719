"""An access token that expires."""

import time
from collections.abc import Awaitable, Callable

import anyio

from postgate.adapters.platforms.shared.calls import Failed
from postgate.domain.outcomes import NotSent, Throttled

RENEW_EARLY_S = 120.0


class AccessToken:
    """`issue` returns a new token and the seconds that it lasts, or raises Failed."""

    def __init__(self, issue: Callable[[], Awaitable[tuple[str, float]]]) -> None:
        self._issue = issue
        self._lock = anyio.Lock()
        self._value = ""
        self._renew_at = self._expires_at = 0.0
        self._failure: Failed | None = None

    async def get(self) -> str:
        """Callers at the same moment share one request, and its failure.

        That is NotSent or Throttled, since the call that needed the token never left.
        """
        now = time.time()  # the monotonic clock stops while a machine sleeps
        if now < self._renew_at or (now < self._expires_at and self._lock.locked()):
            return self._value
        failure_before = self._failure
        async with self._lock:
            if time.time() >= self._renew_at and self._failure in (None, failure_before):
                await self._renew()
            if (failure := self._failure) and time.time() >= self._expires_at:
                raise _never_sent(failure)
            return self._value

    def discard(self, rejected: str) -> None:
        """The platform turned this token down. A newer one is kept."""
        if rejected == self._value:
            self._renew_at = self._expires_at = 0.0

    async def _renew(self) -> None:
        asked_at = time.time()
        try:
            self._value, lasts_s = await self._issue()
        except Failed as failed:
            self._failure = failed
            return
        self._failure = None
        self._expires_at = asked_at + lasts_s
        self._renew_at = self._expires_at - min(RENEW_EARLY_S, lasts_s / 2)


def _never_sent(failed: Failed) -> Failed:
    if isinstance(failed.outcome, Throttled):
        return Failed(Throttled(failed.wait_s, "account"), failed.status, failed.code)
    # Whatever status a refusal came with, it means that the credentials are wrong.
    status = 401 if failed.for_good else failed.status
    return Failed(NotSent(f"no access token: {failed}"), status, failed.code)
