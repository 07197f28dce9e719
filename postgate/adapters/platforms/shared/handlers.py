"""Handling a socket's frames side by side, so that each is acknowledged within its deadline."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import TypeVarTuple

import anyio
from anyio.abc import TaskGroup

Arguments = TypeVarTuple("Arguments")

MAX_AT_ONCE = 512


class Handlers:
    def __init__(self, tasks: TaskGroup) -> None:
        self._tasks = tasks
        self._room = anyio.Semaphore(MAX_AT_ONCE, fast_acquire=True)
        self.reading = anyio.CancelScope()
        self.failure: Exception | None = None

    async def start(
        self, handle: Callable[[*Arguments], Awaitable[None]], *arguments: *Arguments
    ) -> None:
        """Handlers begin in the order in which they were started. Waits while too many run."""

        async def run() -> None:
            try:
                await handle(*arguments)
            except Exception as error:
                self.fail(error)
            finally:
                self._room.release()

        await self._room.acquire()
        self._tasks.start_soon(run)

    def fail(self, error: Exception) -> None:
        self.failure = self.failure or error
        self.reading.cancel()


@asynccontextmanager
async def handling() -> AsyncIterator[Handlers]:
    """Around a read loop. The first failure, of the loop or a handler, ends the loop.

    It is raised once the other handlers have finished: what they hold may not be sent again.
    """
    async with anyio.create_task_group() as tasks:
        handlers = Handlers(tasks)
        with handlers.reading:
            try:
                yield handlers
            except Exception as error:
                handlers.fail(error)
    if handlers.failure:
        raise handlers.failure
