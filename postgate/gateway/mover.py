"""Moving other programs' committed requests into the log.

Any number of replicas may do so at once: a chat takes each request only once.
"""

from collections.abc import Mapping
from contextlib import suppress
from functools import partial

from anyio.abc import TaskGroup

from postgate.domain.requests import Request, move
from postgate.outbox.channel import Channel
from postgate.store import requests
from postgate.store.files import Files
from postgate.store.log import Log
from postgate.store.signal import Signal
from postgate.store.slots import Change

ROOM = 1000  # one tenant's requests in the log's queue at once; others wait behind no more
BUSY_POLL_S, IDLE_POLL_S = 0.01, 0.25


class Mover:
    def __init__(self, chat_log: Log, channels: Mapping[str, Channel], tasks: TaskGroup) -> None:
        self._log, self._channels, self._tasks = chat_log, channels, tasks
        self._database = chat_log.database
        self._served: dict[str, list[str]] = {}  # channels by tenant
        self._moving: set[str] = set()  # tenants
        self._moved: list[str] = []
        self._wake = Signal()

    def serve(self, channel: Channel) -> None:
        self._served.setdefault(channel.settings.tenant, []).append(channel.name)
        self.wake()

    def wake(self) -> None:
        self._wake.set()

    async def run(self) -> None:
        pause_s = IDLE_POLL_S
        while True:
            await self._wake.wait(pause_s)
            found = await self._database.insist(self._take)
            pause_s = BUSY_POLL_S if found else min(2 * pause_s, IDLE_POLL_S)

    async def _take(self) -> bool:
        free = {name: each for name, each in self._served.items() if name not in self._moving}
        if not free:
            return False
        moved = self._moved[:]
        found = await requests.take(self._database, free, ROOM, moved)
        del self._moved[: len(moved)]
        for tenant, batch in found.items():
            self._moving.add(tenant)
            self._tasks.start_soon(self._move, tenant, batch)
        return bool(found)

    async def _move(self, tenant: str, batch: list[Request]) -> None:
        try:
            changes = [await self._submit(request) for request in batch]
            for request, change in zip(batch, changes, strict=True):
                with suppress(Exception):  # the log has said why, and the request stays
                    for file, seq in (await change.result()).items():
                        ref = self._channels[request.channel].ref(request.chat)
                        await Files(self._database).assign(file, ref.id, seq)
                    self._moved.append(request.id)
        finally:
            self._moving.remove(tenant)
        self.wake()

    async def _submit(self, request: Request) -> Change[dict[str, int]]:
        ref, database = self._channels[request.channel].ref(request.chat), self._database
        if request.files:
            await database.insist(partial(requests.hand_over_files, database, request, ref.id))
        needs = (request.revises,) if request.revises else ()
        return self._log.submit(ref, partial(move, request=request), *needs)
