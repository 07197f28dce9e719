"""Work that goes on beside an agent's stream, such as waiting for a person."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio
from anyio.abc import TaskGroup


@asynccontextmanager
async def side_tasks() -> AsyncIterator[TaskGroup]:
    """A task group whose tasks end with the block, and whose failure is raised unwrapped."""
    try:
        async with anyio.create_task_group() as tasks:
            yield tasks
            tasks.cancel_scope.cancel()
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None


@asynccontextmanager
async def finishing_within(seconds: float) -> AsyncIterator[None]:
    """A cancellation reaches the block only after this many seconds."""
    block = anyio.CancelScope(shield=True)

    async def count_from_cancellation() -> None:
        try:
            await anyio.sleep_forever()
        finally:
            block.deadline = anyio.current_time() + seconds

    async with side_tasks() as tasks:
        tasks.start_soon(count_from_cancellation)
        with block:
            yield
    await anyio.lowlevel.checkpoint_if_cancelled()
