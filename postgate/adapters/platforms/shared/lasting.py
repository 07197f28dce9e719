"""One lasting connection for an adapter, opened by whichever call needs it first."""

from collections.abc import Awaitable, Callable
from typing import Generic, Protocol, TypeVar

import anyio

from postgate.domain.errors import PostgateError


class Connection(Protocol):
    @property
    def is_open(self) -> bool: ...

    async def aclose(self) -> None: ...


C = TypeVar("C", bound=Connection)


class Lasting(Generic[C]):
    def __init__(self, connect: Callable[[], Awaitable[C]]) -> None:
        self._connect = connect
        self._lock = anyio.Lock(fast_acquire=True)
        self._current: C | None = None
        self._failure: PostgateError | None = None

    async def get(self) -> C:
        """Callers at the same moment share one attempt, and its failure."""
        failure_before = self._failure
        async with self._lock:
            if self._current and self._current.is_open:
                return self._current
            if self._failure and self._failure is not failure_before:
                raise self._failure
            await self.aclose()
            try:
                self._current = await self._connect()
            except PostgateError as error:
                self._failure = error
                raise
            return self._current

    async def aclose(self) -> None:
        if self._current:
            await self._current.aclose()
