"""Waiting out an outage with one cheap probe, instead of an attempt for every waiting post."""

import logging
from collections.abc import Awaitable, Callable

import anyio

from postgate.domain.errors import PostgateError
from postgate.store.signal import Signal
from postgate.tasks import first_error

log = logging.getLogger(__name__)

PROBE_EVERY_S = 1.0
PROBE_TIMEOUT_S = 10.0


class Breaker:
    def __init__(self, name: str, probe: Callable[[], Awaitable[object]], threshold: int) -> None:
        self.trouble = ""  # why the last probe failed
        self._name = name
        self._probe = probe
        self._threshold = threshold
        self._failures = 0
        self._tripped = Signal()

    @property
    def open(self) -> bool:
        return self._failures >= self._threshold

    def note(self, *, worked: bool) -> None:
        self._failures = 0 if worked else self._failures + 1
        if self.open:
            self._tripped.set()

    async def run(self, on_closed: Callable[[], None]) -> None:
        while True:
            await self._tripped.wait()
            while self.open and not await self._probed():
                await anyio.sleep(PROBE_EVERY_S)
            if self.trouble:
                log.info("%s is back.", self._name)
            self._failures, self.trouble = 0, ""
            on_closed()

    async def _probed(self) -> bool:
        try:
            with anyio.fail_after(PROBE_TIMEOUT_S):
                await self._probe()
        except Exception as error:
            trouble = explain(error)
            if not self.trouble:
                log.warning("%s: %s", self._name, trouble)
            self.trouble = trouble
            return False
        return True


def explain(error: BaseException) -> str:
    """Only our own messages are known to be free of secrets."""
    error = first_error(error)
    if isinstance(error, TimeoutError):
        return "it did not answer in time"
    return str(error) if isinstance(error, PostgateError) else f"unexpected {type(error).__name__}"
