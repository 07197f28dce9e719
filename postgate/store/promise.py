"""A result that another task will supply."""

import asyncio
from typing import Generic, TypeVar

T = TypeVar("T")


class Promise(Generic[T]):
    """Awaiting one that is done does not yield, so a batch of them costs one turn of the loop."""

    __slots__ = ("_error", "_event", "_value", "abandoned", "done")
    _value: T

    def __init__(self) -> None:
        self.done = self.abandoned = False
        self._event: asyncio.Event | None = None
        self._error: Exception | None = None

    async def settled(self) -> None:
        if not self.done:
            self._event = self._event or asyncio.Event()
            await self._event.wait()

    async def result(self) -> T:
        """If this is cancelled, the work may or may not be done."""
        try:
            await self.settled()
        finally:
            self.abandoned = not self.done
        if self._error:
            raise self._error
        return self._value

    def succeed(self, value: T) -> None:
        self._value = value
        self._settle()

    def fail(self, error: Exception) -> None:
        self._error = error
        self._settle()

    def _settle(self) -> None:
        self.done = True
        if self._event:
            self._event.set()
