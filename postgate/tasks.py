"""Tasks that serve a block of code, and end with it."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

import anyio
from anyio.abc import TaskGroup

Job = Callable[[], Awaitable[object]]


def first_error(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


@asynccontextmanager
async def background() -> AsyncIterator[TaskGroup]:
    """A task group that is cancelled when the block ends, and raises errors unwrapped."""
    try:
        async with anyio.create_task_group() as tasks:
            yield tasks
            tasks.cancel_scope.cancel()
    except BaseExceptionGroup as group:
        error = first_error(group)
        raise error from error.__cause__


@asynccontextmanager
async def finishing_within(seconds: float) -> AsyncIterator[None]:
    """A cancellation reaches the block only after this many seconds."""
    block = anyio.CancelScope(shield=True)

    async def count_from_cancellation() -> None:
        try:
            await anyio.sleep_forever()
        finally:
            block.deadline = anyio.current_time() + seconds

    async with background() as tasks:
        tasks.start_soon(count_from_cancellation)
        with block:
            yield
    await anyio.lowlevel.checkpoint_if_cancelled()


class Crew:
    """Runs short jobs at once, on tasks that it reuses: starting one costs a tenth of a post."""

    def __init__(self, tasks: TaskGroup) -> None:
        self._tasks = tasks
        self._idle: list[asyncio.Future[Job]] = []

    def start(self, job: Job) -> None:
        if self._idle and not (idle := self._idle.pop()).cancelled():
            idle.set_result(job)
        else:
            self._tasks.start_soon(self._work, job)

    async def _work(self, job: Job) -> None:
        while True:
            await job()
            del job  # it may hold what a person wrote
            self._idle.append(idle := asyncio.get_running_loop().create_future())
            job = await idle
            del idle
