"""Which invitations are accepted, and joining their rooms without holding up anything else."""

import logging
import math
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from functools import partial

import anyio
from anyio.abc import TaskGroup

from postgate.adapters.platforms.matrix.api import Anything, Api
from postgate.adapters.platforms.matrix.events import Event, well_formed
from postgate.adapters.platforms.matrix.settings import MatrixSettings
from postgate.adapters.platforms.matrix.sync import Invited, Rooms, survey
from postgate.adapters.platforms.shared.calls import Failed
from postgate.domain.policy import EVERYONE

log = logging.getLogger(__name__)

JOIN_TIMEOUT_S = 120.0  # joining a large room on another server is slow
FIRST_PAUSE_S, LONGEST_PAUSE_S = 0.5, 600.0
_SURVEY = "list invitations"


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


@dataclass(slots=True)
class _Errand:
    call: Callable[[], Awaitable[None]]
    not_before: float = 0.0  # infinite while it is under way
    pause_s: float = FIRST_PAUSE_S


class Invitations:
    """A sync reports an invitation only once. The server keeps it, so each start asks again."""

    def __init__(self, api: Api, me: str, settings: MatrixSettings) -> None:
        self._api = api
        self._me = me
        self._settings = settings
        self._errands = {_SURVEY: _Errand(self._survey)}

    def note(self, rooms: Rooms, *, surveyed: bool = False) -> None:
        if surveyed:
            self._errands.pop(_SURVEY, None)
        for room in (*rooms.leave, *rooms.join):
            self._errands.pop(f"join {room}", None)
        for room, invitation in invitations_of(self._me, rooms.invite).items():
            if is_welcome(invitation, self._settings):
                self._errands.setdefault(f"join {room}", _Errand(partial(self._join, room)))
            else:
                log.info("left open an invitation to %s from %s", room, invitation.sender)

    def accept(self, tasks: TaskGroup) -> None:
        """Called before each sync, so what has failed is tried again with a later one."""
        now = anyio.current_time()
        for what, errand in self._errands.items():
            if errand.not_before <= now:
                errand.not_before = math.inf
                tasks.start_soon(self._run, what, errand, tasks)

    async def _run(self, what: str, errand: _Errand, tasks: TaskGroup) -> None:
        wait_s = 0.0
        try:
            await errand.call()
        except Failed as failed:
            # Refusals too: for a room on another server, they may only mean that it is down.
            log.warning("could not %s, and will try again: %s", what, failed)
            wait_s = max(errand.pause_s, failed.wait_s)
            errand.pause_s = min(errand.pause_s * 2, LONGEST_PAUSE_S)
        else:
            if self._errands.get(what) is errand:
                del self._errands[what]
            self.accept(tasks)  # a survey may have found invitations
        finally:
            errand.not_before = anyio.current_time() + wait_s

    async def _survey(self) -> None:
        self.note(Rooms(invite=(await survey(self._api)).rooms.invite))

    async def _join(self, room: str) -> None:
        await self._api.call(
            Anything, "POST", "rooms", room, "join", body={}, timeout_s=JOIN_TIMEOUT_S
        )
