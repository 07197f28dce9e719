"""A bounded set of processes, one for each recent conversation, so that a fault stays in one."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import NamedTuple

import anyio

from postgate.adapters.agents.acp.process import Process
from postgate.adapters.agents.acp.session import Session
from postgate.adapters.agents.acp.settings import ACPSettings
from postgate.domain.agent import Json
from postgate.domain.errors import PostgateError


class Resting(NamedTuple):
    session: Session
    rest: anyio.CancelScope
    task: asyncio.Task[None]


class Pool:
    def __init__(self, settings: ACPSettings) -> None:
        self._settings = settings
        self._turns = anyio.Semaphore(settings.concurrency)
        self._processes = anyio.Semaphore(settings.concurrency)
        self._resting: dict[str, Resting] = {}  # longest first
        self._tasks: set[asyncio.Task[None]] = set()
        self._closed = False

    @asynccontextmanager
    async def lend(self, conversation: str, remembered: Json) -> AsyncIterator[Session]:
        async with self._turns:
            session = await self._wake(conversation, remembered) or await self._start()
            try:
                yield session
            finally:
                if session.reusable and not self._closed and conversation not in self._resting:
                    self._put_to_rest(conversation, session)
                else:
                    await self._end(session)

    async def aclose(self) -> None:
        """A process that is lent out ends when its turn does."""
        self._closed = True
        for resting in self._resting.values():
            resting.rest.cancel()
        if self._tasks:
            await asyncio.wait(self._tasks)

    async def _wake(self, conversation: str, remembered: Json) -> Session | None:
        if not (resting := self._resting.get(conversation)):
            return None
        if resting.rest.cancel_called:  # it is on its way out, and its place may be promised
            await asyncio.wait([resting.task])
            return None
        del self._resting[conversation]
        resting.rest.cancel()
        with anyio.CancelScope(shield=True):
            await resting.task
        if resting.session.is_current(remembered):
            return resting.session
        await self._end(resting.session)
        return None

    async def _start(self) -> Session:
        if not self._processes.value:
            rests = (r.rest for r in self._resting.values() if not r.rest.cancel_called)
            if longest := next(rests, None):
                longest.cancel()
        await self._processes.acquire()
        try:
            return Session(await Process.start(self._settings), self._settings)
        except BaseException:
            self._processes.release()
            raise

    def _put_to_rest(self, conversation: str, session: Session) -> None:
        rest = anyio.move_on_after(self._settings.idle_s)

        async def listen_until_needed() -> None:
            with rest, suppress(PostgateError):
                await session.connection.rest()
            if self._resting.pop(conversation, None):  # otherwise a turn has taken it
                await self._end(session)

        task = asyncio.create_task(listen_until_needed())
        self._resting[conversation] = Resting(session, rest, task)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _end(self, session: Session) -> None:
        try:
            await session.connection.process.end()
        finally:
            self._processes.release()
