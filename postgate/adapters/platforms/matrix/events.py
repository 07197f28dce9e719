"""Room events, as far as postgate reads them, and the calls that fetch them."""

import json
import logging
from collections.abc import Iterable
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct, field

from postgate.adapters.platforms.matrix.api import Api

log = logging.getLogger(__name__)

MESSAGE = "m.room.message"
MEMBER = "m.room.member"
ENCRYPTED = "m.room.encrypted"
REACTION = "m.reaction"
STICKER = "m.sticker"
FILE_TYPES = ("m.image", "m.file", "m.audio", "m.video")
# Unlike a transaction id, this field outlasts the server's window and the device.
KEY_FIELD = "postgate.key"


class Reference(Struct, frozen=True):
    event_id: str = ""


class Relation(Struct, frozen=True):
    rel_type: str | None = None
    event_id: str = ""
    key: str = ""
    in_reply_to: Reference | None = field(default=None, name="m.in_reply_to")
    is_falling_back: bool | None = None


class Mentions(Struct, frozen=True):
    user_ids: tuple[str, ...] = ()


class EventContent(Struct, frozen=True):
    msgtype: str = ""
    body: str = ""
    formatted_body: str | None = None
    relates_to: Relation | None = field(default=None, name="m.relates_to")
    mentions: Mentions | None = field(default=None, name="m.mentions")
    new_content: "EventContent | None" = field(default=None, name="m.new_content")
    key: str = field(default="", name=KEY_FIELD)
    url: str | None = None
    filename: str | None = None
    info: Any = None  # some clients fill it in wrongly, which is no reason to lose the file
    voice: Any = field(default=None, name="org.matrix.msc3245.voice")
    membership: str = ""
    displayname: Any = None  # servers pass on whatever a member puts here
    is_direct: Any = None


class Aggregations(Struct, frozen=True):
    edit: "Event | None" = field(default=None, name="m.replace")


class Unsigned(Struct, frozen=True):
    relations: Aggregations = field(default=Aggregations(), name="m.relations")
    prev_content: EventContent | None = None
    redacted_because: Any = None


class Event(Struct, frozen=True):
    sender: str
    type: str = ""
    event_id: str = ""  # the events that describe an invitation have none
    origin_server_ts: int = 0
    state_key: str | None = None
    content: EventContent = EventContent()
    unsigned: Unsigned = Unsigned()

    @property
    def relation(self) -> Relation:
        return self.content.relates_to or Relation()

    @property
    def is_edit(self) -> bool:
        return self.relation.rel_type == "m.replace"

    @property
    def is_redacted(self) -> bool:
        return self.unsigned.redacted_because is not None

    @property
    def thread(self) -> str:
        return self.relation.event_id if self.relation.rel_type == "m.thread" else ""

    @property
    def replies_to(self) -> str:
        """In a thread, a reply that is only there for older clients does not count."""
        relation = self.relation
        if relation.in_reply_to is None or (self.thread and relation.is_falling_back):
            return ""
        return relation.in_reply_to.event_id

    @property
    def membership_before(self) -> str:
        return self.unsigned.prev_content.membership if self.unsigned.prev_content else ""

    def is_membership_of(self, user: str) -> bool:
        return self.type == MEMBER and self.state_key == user


def well_formed(raw_events: Iterable[Any]) -> list[Event]:
    """Anyone in a room can send any JSON, so each event is checked by itself."""
    events = []
    for raw in raw_events:
        try:
            events.append(msgspec.convert(raw, Event))
        except (msgspec.ValidationError, UnicodeError, RecursionError) as error:
            log.warning("skipped a malformed Matrix event: %s", error)
    return events


class Chunk(Struct):
    chunk: list[Any]
    end: str | None = None


class Page(NamedTuple):
    events: list[Event]  # newest first; may be empty though older ones exist
    older: str  # where to go on, or "" at the end


async def page_back(
    api: Api, room: str, types: Iterable[str], start: str = "", stop: str = "", limit: int = 100
) -> Page:
    params: dict[str, str | int] = {
        "dir": "b",
        "limit": limit,
        "filter": json.dumps({"types": list(types)}),
        **({"from": start} if start else {}),
        **({"to": stop} if stop else {}),
    }
    reply = await api.call(Chunk, "GET", "rooms", room, "messages", params=params)
    return Page(well_formed(reply.chunk), reply.end if reply.end and reply.end != start else "")


async def fetch_event(api: Api, room: str, event_id: str) -> Event | None:
    """None if it is malformed."""
    raw = await api.call(dict, "GET", "rooms", room, "event", event_id)
    return next(iter(well_formed([raw])), None)


async def latest_in_thread(api: Api, room: str, root: str) -> list[Event]:
    path = ("rooms", room, "relations", root, "m.thread")
    reply = await api.call(Chunk, "GET", *path, params={"limit": 100}, version="v1")
    return well_formed(reply.chunk)
