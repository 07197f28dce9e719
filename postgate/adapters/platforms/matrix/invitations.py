"""Which invitations are accepted, and joining their rooms without holding up anything else."""

import logging
from collections.abc import Awaitable, Callable, Mapping

import anyio

from postgate.adapters.platforms.matrix.api import Anything, Api
from postgate.adapters.platforms.matrix.events import Event, well_formed
from postgate.adapters.platforms.matrix.settings import MatrixSettings
from postgate.adapters.platforms.matrix.sync import Invited, Rooms, survey
from postgate.adapters.platforms.shared.calls import Failed
from postgate.domain.policy import EVERYONE

log = logging.getLogger(__name__)

JOIN_TIMEOUT_S = 120.0  # joining a large room on another server is slow
LONGEST_PAUSE_S = 600.0


def invitations_of(me: str, invited: Mapping[str, Invited]) -> dict[str, Event]:
    return {
        room: event
        for room, details in invited.items()
        for event in well_formed(details.invite_state.events)
        if event.is_membership_of(me)
    }


def is_welcome(invitation: Event, settings: MatrixSettings) -> bool:
    return (
        EVERYONE in settings.allow
        or invitation.sender in (*settings.allow, *settings.admins, *settings.approvers)
        or (settings.pairing and invitation.content.is_direct is True)
    )


class Invitations:
    """A sync reports an invitation only once. The server keeps it, so each start asks again."""

    def __init__(self, api: Api, me: str, settings: MatrixSettings) -> None:
        self._api = api
        self._me = me
        self._settings = settings
        self._to_join: set[str] = set()
        self._noted = anyio.Event()
        self.surveyed = False

    def note(self, rooms: Rooms) -> None:
        self._to_join.difference_update(rooms.leave, rooms.join)
        for room, invitation in invitations_of(self._me, rooms.invite).items():
            if is_welcome(invitation, self._settings):
                self._to_join.add(room)
                self._noted.set()
            else:
                log.info("left open an invitation to %s from %s", room, invitation.sender)

    async def accept_forever(self) -> None:
        joining: set[str] = set()

        async def join(room: str) -> None:
            await _keep_trying(f"join {room}", lambda: self._join(room))
            joining.remove(room)

        async with anyio.create_task_group() as tasks:
            if not self.surveyed:
                tasks.start_soon(_keep_trying, "list invitations", self._survey)
            while True:
                self._noted = anyio.Event()
                for room in self._to_join - joining:
                    joining.add(room)
                    tasks.start_soon(join, room)
                await self._noted.wait()

    async def _survey(self) -> None:
        self.note(Rooms(invite=(await survey(self._api)).rooms.invite))
        self.surveyed = True

    async def _join(self, room: str) -> None:
        if room in self._to_join:
            await self._api.call(
                Anything, "POST", "rooms", room, "join", body={}, timeout_s=JOIN_TIMEOUT_S
            )
            self._to_join.discard(room)


async def _keep_trying(what: str, call: Callable[[], Awaitable[None]]) -> None:
    # Refusals too: for a room on another server, they may only mean that it is down.
    pause_s = 0.5
    while True:
        try:
            return await call()
        except Failed as failed:
            log.warning("could not %s, and will try again: %s", what, failed)
            await anyio.sleep(max(pause_s, failed.wait_s))
            pause_s = min(pause_s * 2, LONGEST_PAUSE_S)
