"""Finding work that is due, and chats that other processes have changed.

Polling is what makes this correct. NOTIFY only makes it quick, and is sent apart from commits,
since a notifying commit takes a lock that the whole cluster shares.
"""

import logging
from collections.abc import Callable, Iterable
from typing import NamedTuple

import anyio
import psycopg
from msgspec import Struct

from postgate.domain import events as e
from postgate.domain.agenda import PREVIEW
from postgate.domain.chat import ChatRef
from postgate.domain.errors import PostgateError, Unreachable
from postgate.domain.head import NEVER
from postgate.store.database import Database
from postgate.store.log import Log
from postgate.store.signal import Signal
from postgate.store.slots import Decided

log = logging.getLogger(__name__)

POLL_S = 0.2
SPACING_S, LONGEST_SPACING_S = 0.005, 0.03  # between polls
HINT_SPACING_S = 0.01
RELISTEN_S = 60.0  # a connection that only listens cannot tell when it has gone silent
REQUESTS = "requests"  # a hint that says this is about nothing else


class Queue(NamedTuple):
    """A part of the agenda that this process can take work from."""

    account: str
    name: str
    room: int
    ref_of: Callable[[str], ChatRef]
    on_drained: Callable[[], None] = lambda: None  # nothing more was waiting


class _Found(Struct):
    due: list[tuple[int, str, int]]
    next_at: float | None
    moved: dict[str, int]
    requests: bool


async def hint(database: Database, about: str = "") -> None:
    await database.value("SELECT pg_notify('postgate', %s)", about)


class Wakeups:
    def __init__(self, chat_log: Log, has_peers: Callable[[], bool]) -> None:
        self.sources: list[Callable[[], Iterable[Queue]]] = []
        self.on_hint: list[Callable[[], None]] = []
        self.on_requests: Callable[[], None] = lambda: None  # a poll saw some, for any channel
        self._log = chat_log
        self._database = chat_log.database
        self._has_peers = has_peers
        self._poll_at = self._watch_at = 0.0
        self._sooner = Signal()
        self._hinted = Signal()
        chat_log.on_commit.append(self._committed)

    def poll_by(self, at: float = 0.0) -> None:
        if at < self._poll_at:
            self._poll_at = at
            self._sooner.set()

    async def run(self) -> None:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._listen)
            tasks.start_soon(self._send_hints)
            while True:
                self._poll_at = self._database.clock.now() + POLL_S
                began = anyio.current_time()
                await self._database.insist(self._poll)
                took_s = anyio.current_time() - began  # long if either side is short of time
                await anyio.sleep(min(max(SPACING_S, 2 * took_s), LONGEST_SPACING_S))
                while (left_s := self._poll_at - self._database.clock.now()) > 0:
                    await self._sooner.wait(left_s)

    async def _poll(self) -> None:
        queues = [queue for source in self.sources for queue in source() if queue.room > 0]
        watched = {}
        # They may be thousands, and most polls are only for work that has fallen due.
        if (left_s := self._watch_at - anyio.current_time()) < POLL_S / 2:
            self._watch_at = anyio.current_time() + POLL_S
            watched = {slot.ref.id: slot for slot in self._log.watched()}
        else:
            self.poll_by(self._database.clock.now() + left_s)
        question = {
            "queues": [
                {"number": n, "account": q.account, "queue": q.name, "room": q.room}
                | {"exact": q.name != PREVIEW}
                for n, q in enumerate(queues)
            ],
            "watched": {id: slot.version for id, slot in watched.items()},
            "shared": self._has_peers(),
        }
        found = await self._database.call("find_work", question, _Found)
        counts = [0] * len(queues)
        for number, chat, version in found.due:
            counts[number] += 1
            queue = queues[number]
            self._log.nudge(queue.ref_of(chat), version, invited=True, bulk=queue.name == PREVIEW)
        for queue, count in zip(queues, counts, strict=True):
            if count < queue.room:
                queue.on_drained()
            else:
                self.poll_by()
        for id, version in found.moved.items():
            if version > watched[id].version:
                self._log.nudge(watched[id].ref, version)
        if found.requests:
            self.on_requests()
        self.poll_by(found.next_at or NEVER)

    def _committed(self, decided: Decided) -> None:
        chat = decided.after
        free = (entry.due_at for entry in decided.agenda if not entry.owner)
        due_at = min(free, default=NEVER)
        self.poll_by(due_at)
        if self._has_peers() and (due_at <= chat.now or self._concerns_a_peer(decided)):
            self._hinted.set()

    def _concerns_a_peer(self, decided: Decided) -> bool:
        """A stop or a decision, for a turn that another process runs."""
        for record in decided.after.records:
            if isinstance(record.event, e.TurnEnded | e.PromptClosed):
                before = decided.before.subjects.get(record.event.turn)
                if getattr(before, "owner", 0) not in (0, self._log.epoch):
                    return True
        return not decided.after.ref.account

    async def _send_hints(self) -> None:
        while True:
            await self._hinted.wait()
            try:
                await hint(self._database)
            except Unreachable as error:
                self._database.note_outage(error)
            await anyio.sleep(HINT_SPACING_S)

    async def _listen(self) -> None:
        while True:
            try:
                with anyio.move_on_after(RELISTEN_S):
                    await self._hear_hints()
            except (psycopg.Error, PostgateError) as error:
                log.debug("Not listening for hints: %s", type(error).__name__)
                await anyio.sleep(1)

    async def _hear_hints(self) -> None:
        connection = await self._database.connect()
        try:
            await connection.execute("LISTEN postgate")
            async for heard in connection.notifies():
                if heard.payload != REQUESTS:
                    self._watch_at = 0.0
                    self.poll_by()
                for listener in self.on_hint:
                    listener()
        finally:
            await connection.close()
