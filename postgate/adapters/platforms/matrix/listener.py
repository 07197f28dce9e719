"""The receiving loop: sync, store what it brought, then store the position."""

import logging

import anyio
from anyio.abc import TaskGroup

from postgate.adapters.platforms.matrix import sync
from postgate.adapters.platforms.matrix.api import Api, operator_error
from postgate.adapters.platforms.matrix.invitations import Invitations
from postgate.adapters.platforms.matrix.room import Room
from postgate.adapters.platforms.matrix.settings import MatrixSettings
from postgate.adapters.platforms.shared.calls import CALL_TIMEOUT_S, Failed
from postgate.domain.platform import Inbox
from postgate.tasks import background

log = logging.getLogger(__name__)

ROOMS_AT_ONCE = 16
# A long backlog reports this often. Taken for deafness, it would start over for ever.
SLOW_BATCH_S = 10.0


class Listener:
    """What it knows of rooms and invitations holds for as long as it sees every sync."""

    def __init__(self, api: Api, me: str, settings: MatrixSettings) -> None:
        self._api = api
        self._me = me
        self._wait_s = settings.poll_timeout_s
        self._hung_s = settings.poll_timeout_s * 1.5 + 1
        self._invitations = Invitations(api, me, settings)
        self._rooms: dict[str, Room] = {}
        self._limiter = anyio.Semaphore(ROOMS_AT_ONCE)
        self._report_at = 0.0
        self.position = ""

    async def run(self, inbox: Inbox) -> None:
        self.position = inbox.cursor or ""
        try:
            async with background() as joins:
                if not self.position:
                    await self._start_from_now(inbox)
                await self._follow(inbox, joins)
        except Failed as failed:
            raise operator_error(failed) from None

    async def _start_from_now(self, inbox: Inbox) -> None:
        now = await sync.survey(self._api)
        self._invitations.note(now.rooms, surveyed=True)
        await self._advance(inbox, now.next_batch)

    async def _follow(self, inbox: Inbox, joins: TaskGroup) -> None:
        wait_s = 0.0  # the first reply shows at once that receiving works
        while True:
            self._invitations.accept(joins)
            batch = await sync.poll(self._api, self.position, wait_s, self._hung_s)
            self._report_at = anyio.current_time() + SLOW_BATCH_S
            self._invitations.note(batch.rooms)
            for room_id in batch.rooms.leave:
                self._rooms.pop(room_id, None)
            failures: list[Failed] = []
            async with anyio.create_task_group() as tasks:
                for room_id, joined in batch.rooms.join.items():
                    tasks.start_soon(self._deliver, inbox, room_id, joined.timeline, failures)
            if failures:
                raise failures[0]
            await self._advance(inbox, batch.next_batch)
            self._report(inbox)
            wait_s = self._wait_s

    async def _deliver(
        self, inbox: Inbox, room_id: str, timeline: sync.Timeline, failures: list[Failed]
    ) -> None:
        """A room that fails keeps the position from moving, but lets the others finish."""
        if not (room := self._rooms.get(room_id)):
            room = self._rooms[room_id] = Room(self._api, self._me, room_id)
        if timeline.limited:
            room.forget_members()
        try:
            async with self._limiter:
                events = await sync.new_events(
                    self._api, self._me, room_id, timeline, self.position
                )
                items = []
                for event in events:
                    if item := await room.read(event):
                        items.append(item)
                    if anyio.current_time() >= self._report_at:
                        self._report(inbox)
        except Failed as failed:
            if failed.for_good and failed.status in (403, 404):
                log.warning("skipped %s, which this account may not read: %s", room_id, failed)
            else:
                failures.append(failed)
            return
        if items:
            await inbox.store(items)

    def _report(self, inbox: Inbox) -> None:
        inbox.heard(self._hung_s + CALL_TIMEOUT_S)
        self._report_at = anyio.current_time() + SLOW_BATCH_S

    async def _advance(self, inbox: Inbox, position: str) -> None:
        if position != self.position:
            await inbox.store([], position)
            self.position = position
