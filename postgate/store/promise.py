"""A result that another task will supply."""

from typing import Generic, TypeVar

import anyio

T = TypeVar("T")


class Promise(Generic[T]):
    __slots__ = ("_done", "_error", "_value", "abandoned")
    _value: T

    def __init__(self) -> None:
        self.abandoned = False
        self._done = anyio.Event()
        self._error: Exception | None = None

    @property
    def done(self) -> bool:
        return self._done.is_set()

    async def settled(self) -> None:
        await self._done.wait()

    async def result(self) -> T:
        """If this is cancelled, the work may or may not be done."""
        try:
            await self._done.wait()
        finally:
            self.abandoned = not self._done.is_set()
        if self._error:
            raise self._error
        return self._value

    def succeed(self, value: T) -> None:
        self._value = value
        self._done.set()

    def fail(self, error: Exception) -> None:
        self._error = error
        self._done.set()
