"""From what a person typed to the one turn or post that they mean."""

import re
from typing import NamedTuple

from sqlalchemy import ColumnElement, any_, select

from postgate.domain.text import storable
from postgate.projections.views import BadQuery, NotFound
from postgate.store.database import Database
from postgate.store.tables import chats, events, keys, post_states, requests, turn_states

LISTED = 5  # of the things that an ambiguous reference fits
_ID = re.compile(r"([tp]_)?([0-9a-f]{4,})")
_TURNLESS = {
    "turn": "no turn has taken it: it is waiting, or was cancelled by /stop",
    "command": "it was a command, which starts no turn",
    "answer": "it answered a question of the agent's, which starts no turn",
    "refused": "it was unreadable or past a limit, and reached no agent",
}


class _Match(NamedTuple):
    id: str | None
    place: str
    use: str = ""  # of a message that has no turn


def is_turn(id: str) -> bool:
    return id.startswith("t_")


def is_id(reference: str) -> bool:
    """Whether it can be nothing but an id, or the start of one."""
    return bool((written := _ID.fullmatch(reference)) and written[1])


async def resolve(
    database: Database,
    tenant: str | None,
    reference: str,
    *,
    channel: str | None = None,
    chat: str | None = None,
) -> str:
    """The whole id, from its start (with or without t_ or p_) or from a platform's message id."""
    reference = storable(reference.strip())
    given = {"tenant": tenant, "channel": channel, "chat": chat}
    place, asked = (
        [table.c[name] == storable(value) for name, value in given.items() if value is not None]
        for table in (chats, requests)
    )
    # Requests first: one is deleted only after its post exists.
    matches = await _by_request(database, reference.lower(), asked)
    matches += await _by_id(database, reference.lower(), place)
    if reference and not is_id(reference):
        matches += await _by_message(database, reference, place)
    match list(dict.fromkeys(matches)):
        case []:
            raise NotFound(f"No turn, post or message has the id {reference[:80]!r}.")
        case [_Match(id=str(id))]:
            return id
        case [only]:
            raise NotFound(f"That message is on record in {only.place}, but {_TURNLESS[only.use]}.")
    fits = "".join(f"\n  {each.id or 'a message'} in {each.place}" for each in matches[:LISTED])
    raise BadQuery(f"{reference!r} is ambiguous. Give more of the id, or name the chat:{fits}")


async def _by_request(
    database: Database, reference: str, place: list[ColumnElement[bool]]
) -> list[_Match]:
    if not (written := _ID.fullmatch(reference)) or written[1] == "t_":
        return []
    start = f"p_{written[2]}"
    query = select(requests.c.id, requests.c.channel + ":" + requests.c.chat).where(
        requests.c.id >= start, requests.c.id < start + "g", requests.c.revises.is_(None), *place
    )
    return [_Match(*row) for row in await database.rows(query.limit(LISTED))]


async def _by_id(
    database: Database, reference: str, place: list[ColumnElement[bool]]
) -> list[_Match]:
    if not (written := _ID.fullmatch(reference)):
        return []
    matches = []
    for prefix, states in (("t_", turn_states), ("p_", post_states)):
        if written[1] in (None, prefix):
            start = prefix + written[2]
            query = select(states.c.id, _address()).where(
                states.c.id >= start,
                states.c.id < start + "g",
                chats.c.id == states.c.chat_id,
                *place,
            )
            rows = await database.rows(query.order_by(states.c.id).limit(LISTED))
            matches += [_Match(*row) for row in rows]
    return matches


async def _by_message(
    database: Database, message_id: str, place: list[ColumnElement[bool]]
) -> list[_Match]:
    latest_turn = (
        select(turn_states.c.id)
        .where(turn_states.c.chat_id == chats.c.id, turn_states.c.position > keys.c.seq)
        .where(keys.c.seq == any_(turn_states.c.messages))
        .order_by(turn_states.c.position.desc())
        .limit(1)
        .scalar_subquery()
    )
    claim = (events.c.chat_id == chats.c.id) & (events.c.seq == keys.c.seq)
    query = (
        select(events.c.subject, latest_turn, _address(), events.c.data["use"].astext)
        .select_from(chats.join(keys, keys.c.chat_id == chats.c.id).join(events, claim))
        .where(keys.c.kind.in_(("message", "sent")), keys.c.identity == message_id, *place)
    )
    rows = await database.rows(query.limit(LISTED))
    return [_Match(post or turn, address, use or "") for post, turn, address, use in rows]


def _address() -> ColumnElement[str]:
    return chats.c.channel + ":" + chats.c.chat
