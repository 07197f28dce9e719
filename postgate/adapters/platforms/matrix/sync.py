"""The sync call, and the events that it leaves out."""

import json
import secrets
from collections.abc import AsyncIterator
from typing import Any

from msgspec import Struct, field

from postgate.adapters.platforms.matrix.api import Api
from postgate.adapters.platforms.matrix.events import (
    ENCRYPTED,
    MEMBER,
    MESSAGE,
    REACTION,
    STICKER,
    Event,
    page_back,
    well_formed,
)

TYPES = (MESSAGE, ENCRYPTED, STICKER, REACTION, MEMBER)
TIMELINE_LIMIT = 50
SURVEY_TIMEOUT_S = 120.0
# A room may hide the invitation from us, and its history may be long.
PAGES_TO_INVITATION = 50

_NOTHING = {"not_types": ["*"]}


class Events(Struct):
    events: list[Any] = []


class Timeline(Events):
    limited: bool = False
    prev_batch: str = ""


class Joined(Struct):
    timeline: Timeline = field(default_factory=Timeline)


class Invited(Struct):
    invite_state: Events = field(default_factory=Events)


class Rooms(Struct):
    join: dict[str, Joined] = {}
    invite: dict[str, Invited] = {}
    leave: dict[str, Any] = {}


class Sync(Struct):
    next_batch: str
    rooms: Rooms = field(default_factory=Rooms)


def _filter(timeline: dict[str, Any]) -> str:
    state = _NOTHING | {"lazy_load_members": True}
    room = {"timeline": timeline, "state": state, "ephemeral": _NOTHING, "account_data": _NOTHING}
    return json.dumps({"presence": _NOTHING, "account_data": _NOTHING, "room": room})


_NEWS = _filter({"types": TYPES, "limit": TIMELINE_LIMIT})


async def survey(api: Api) -> Sync:
    """The present position and the open invitations, without any message."""
    # Synapse would answer a request that it has seen in the last two minutes from its cache.
    no_events = _filter({"not_types": ["*", secrets.token_hex(8)], "limit": 1})
    return await api.call(
        Sync, "GET", "sync", params={"filter": no_events}, timeout_s=SURVEY_TIMEOUT_S
    )


async def poll(api: Api, since: str, wait_s: float, timeout_s: float) -> Sync:
    params: dict[str, str | int] = {"since": since, "filter": _NEWS, "timeout": int(wait_s * 1000)}
    return await api.call(Sync, "GET", "sync", params=params, timeout_s=timeout_s)


async def new_events(api: Api, me: str, room: str, timeline: Timeline, since: str) -> list[Event]:
    """All that happened after `since`, or after our invitation if we have just joined."""
    latest = well_formed(reversed(timeline.events))
    gap = timeline.prev_batch if timeline.limited else ""
    events: list[Event] = []
    async for page in _pages(api, room, latest, gap, stop=since):
        for event in page:
            events.append(event)
            if not _changes_to("join", event, me):
                continue
            if event.membership_before == "invite":
                events = await _since_invitation(api, me, room, latest, timeline) or events
            return events[::-1]
    return events[::-1]


async def _since_invitation(
    api: Api, me: str, room: str, latest: list[Event], timeline: Timeline
) -> list[Event]:
    """Newest first. Empty if the invitation cannot be found."""
    events: list[Event] = []
    pages_left = PAGES_TO_INVITATION
    async for page in _pages(api, room, latest, timeline.prev_batch):
        for event in page:
            if _changes_to("invite", event, me):
                return events
            if event.is_membership_of(me) and event.content.membership in ("leave", "ban"):
                return []  # what lies beyond belongs to an earlier stay
            events.append(event)
        if not (pages_left := pages_left - 1):
            break
    return []


async def _pages(
    api: Api, room: str, latest: list[Event], start: str, stop: str = ""
) -> AsyncIterator[list[Event]]:
    yield latest
    while start:
        events, start = await page_back(api, room, TYPES, start, stop)
        yield events


def _changes_to(membership: str, event: Event, me: str) -> bool:
    return (
        event.is_membership_of(me)
        and event.content.membership == membership
        and event.membership_before != membership
    )
