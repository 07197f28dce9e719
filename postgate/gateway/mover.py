"""Moving other programs' committed requests into the log.

Any number of replicas may do so at once: a chat takes each request only once. So as not to
race through a flood, each keeps to its share of a crowded channel's chats. One that runs short
reads them all again, so no request depends on a particular replica.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial

import anyio
from anyio.abc import TaskGroup

from postgate.domain.requests import Request, move
from postgate.outbox.channel import Channel
from postgate.store import requests
from postgate.store.files import Files
from postgate.store.log import Log
from postgate.store.membership import Membership
from postgate.store.requests import Answer, Asked, Taken
from postgate.store.signal import Signal
from postgate.store.slots import Change

ROOM = 1000  # of one tenant's requests in the log's queue, so that nothing waits behind more
# After work it looks again at growing intervals. Once idle, it relies on the poll of `Wakeups`.
FIRST_PAUSE_S, LAST_PAUSE_S = 0.01, 0.1
STUCK_S = 1.0
CROWD = 100  # requests of one channel in one look


class Mover:
    def __init__(
        self,
        chat_log: Log,
        membership: Membership,
        channels: Mapping[str, Channel],
        tasks: TaskGroup,
    ) -> None:
        self.stopped = False
        self._log, self._channels, self._tasks = chat_log, channels, tasks
        self._database, self._membership = chat_log.database, membership
        self._served: dict[str, list[str]] = {}  # channels by tenant
        self._moving: set[str] = set()  # tenants
        self._crowded: dict[str, list[str]] = {}  # channels by tenant, at its last look
        self._passed_over = False  # the last look left out a tenant that was moving
        self._moved: list[str] = []  # and not deleted yet
        self._looking = anyio.Lock(fast_acquire=True)
        self._wake = Signal()
        self._pause_s: float | None = None

    def serve(self, channel: Channel) -> None:
        self._served.setdefault(channel.settings.tenant, []).append(channel.name)
        self.wake()

    def wake(self) -> None:
        self._wake.set()

    def remind(self) -> None:
        """There are requests, though perhaps only for other replicas' channels."""
        if self._pause_s is None:
            self.wake()

    async def send_all(self, batch: list[Asked]) -> list[Answer]:
        """Commit this process's own requests. When idle, the same round trip takes them."""
        if len(batch) == 1 and not (self._moving or self._looking.locked()):
            return (await self._take(batch)).answers
        answers = await requests.send_all(self._database, batch)
        self.wake()
        return answers

    async def run(self) -> None:
        while True:
            await self._wake.wait(self._pause_s)
            if (await self._database.insist(self._take)).requests:
                self._pause_s = FIRST_PAUSE_S
            elif self._pause_s is None:
                self._pause_s = LAST_PAUSE_S
            else:
                self._pause_s = 2 * self._pause_s if self._pause_s < LAST_PAUSE_S else None

    async def _take(self, new: Sequence[Asked] = ()) -> Taken:
        async with self._looking:
            served = {} if self.stopped else self._served
            free = {name: each for name, each in served.items() if name not in self._moving}
            self._passed_over, moved = bool(self._moving), self._moved[:]
            if not (free or new or moved):
                return Taken([], {})
            crowded = [name for tenant in free for name in self._crowded.pop(tenant, ())]
            shares = {name: self._membership.share_of(name) for name in crowded}
            taken = await requests.take(self._database, free, ROOM, moved, new, shares)
            del self._moved[: len(moved)]
            for tenant, batch in taken.requests.items():
                counts = Counter(request.channel for request in batch)
                self._crowded[tenant] = [name for name, count in counts.items() if count >= CROWD]
                self._moving.add(tenant)
                self._tasks.start_soon(self._move, tenant, batch)
            return taken

    async def _move(self, tenant: str, batch: list[Request]) -> None:
        changes = [await self._submit(request) for request in batch]
        moved = []
        for request, change in zip(batch, changes, strict=True):
            with suppress(Exception):  # the log has said why, and the request stays
                for file, seq in (await change.result()).items():
                    chat_id = self._channels[request.channel].ref(request.chat).id
                    await Files(self._database).assign(file, chat_id, seq)
                moved.append(request.id)
        if not moved:
            await anyio.sleep(STUCK_S)
        self._moved += moved
        self._moving.remove(tenant)
        if len(batch) == 1 and not self._passed_over:
            await anyio.sleep(FIRST_PAUSE_S)  # deleting its row can wait until the call is out
        self.wake()

    async def _submit(self, request: Request) -> Change[dict[str, int]]:
        ref, database = self._channels[request.channel].ref(request.chat), self._database
        if request.files:
            await database.insist(partial(requests.hand_over_files, database, request, ref.id))
        needs = (request.revises,) if request.revises else ()
        return self._log.submit(ref, partial(move, request=request), *needs, bulk=True)
