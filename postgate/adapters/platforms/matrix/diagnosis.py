"""Checks for `postgate doctor`. None of them posts anything."""

import re
from typing import Any

from msgspec import Struct

from postgate.adapters.platforms.matrix.api import Api, operator_error
from postgate.adapters.platforms.matrix.events import MESSAGE
from postgate.adapters.platforms.matrix.invitations import invitations_of, is_welcome
from postgate.adapters.platforms.matrix.settings import MatrixSettings
from postgate.adapters.platforms.matrix.sync import survey
from postgate.adapters.platforms.shared.calls import Failed
from postgate.domain.platform import Finding
from postgate.domain.policy import EVERYONE


class _JoinedRooms(Struct):
    joined_rooms: list[str]


async def diagnose(api: Api, me: str, settings: MatrixSettings, chat: str | None) -> list[Finding]:
    findings = [
        Finding("problem", f"{person!r} matches nobody: write user ids in full, like {me}")
        for person in (*settings.allow, *settings.admins, *settings.approvers)
        if person != EVERYONE and not re.fullmatch(r"@[^:]+:.+", person)
    ]
    try:
        rooms = (await api.call(_JoinedRooms, "GET", "joined_rooms")).joined_rooms
        findings.append(
            Finding("ok", f"rooms joined: {len(rooms)}")
            if rooms
            else Finding("warning", f"{me} is in no room yet: invite it to an unencrypted one")
        )
        findings += [
            Finding("warning", f"{event.sender} has invited it to {room}, but is not in `allow`")
            for room, event in invitations_of(me, (await survey(api)).rooms.invite).items()
            if not is_welcome(event, settings)
        ]
        if chat in rooms:
            findings.append(await _check_room(api, me, chat))
        elif chat:
            findings.append(Finding("problem", f"{me} is in no room with the id {chat}"))
    except Failed as failed:
        findings.append(Finding("problem", str(operator_error(failed))))
    return findings


async def _check_room(api: Api, me: str, room: str) -> Finding:
    if await _state(api, room, "m.room.encryption"):
        return Finding("problem", f"{room} is encrypted, so postgate cannot read it")
    levels = await _state(api, room, "m.room.power_levels")
    needed = levels.get("events", {}).get(MESSAGE, levels.get("events_default", 0))
    held = levels.get("users", {}).get(me, levels.get("users_default", 0))
    if int(held) < int(needed):
        return Finding("warning", f"posting in {room} takes power level {needed}; {me} has {held}")
    return Finding("ok", f"{room} is unencrypted, and {me} may post there")


async def _state(api: Api, room: str, event_type: str) -> dict[str, Any]:
    try:
        return await api.call(dict, "GET", "rooms", room, "state", event_type, "")
    except Failed as failed:
        if failed.status == 404:
            return {}
        raise
