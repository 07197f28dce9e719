"""The tables through which other programs send. migrations/sql/0001_requests.sql has the rules."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta

from msgspec import Struct
from sqlalchemy import exists, select, update
from sqlalchemy.dialects.postgresql import insert

from postgate.domain.content import File
from postgate.domain.errors import Unreachable
from postgate.domain.policy import ChannelSettings
from postgate.domain.requests import (
    CALLBACK,
    MAX_TEXT,
    BadRequest,
    KeyConflict,
    Request,
    UnknownTarget,
)
from postgate.domain.text import storable
from postgate.store.database import Database
from postgate.store.membership import Share
from postgate.store.tables import callbacks, channels, files, processes

_ERRORS = {
    "invalid": BadRequest,
    "unknown": UnknownTarget,
    "conflict": KeyConflict,
    "busy": Unreachable,
}
_FAR_S = 1e9  # later than is allowed, and earlier than Postgres's last date


class Asked(Struct, omit_defaults=True, gc=False):
    """The argument of the SQL function `admit_request`. A tenant of None may use any channel."""

    to: str | None
    text: str
    key: str | None = None
    thread: str = ""
    at: datetime | timedelta | None = None
    tenant: str | None = None
    revises: str | None = None
    files: tuple[File, ...] = ()
    files_digest: str | None = None
    delay_s: float | None = None

    def __post_init__(self) -> None:
        """Refuses only what could not reach the database as it is, or would slow its batch."""
        given = (self.to, self.text, self.key, self.thread, self.tenant, self.revises)
        words = "".join(filter(None, given))
        if len(words) > 2 * MAX_TEXT:
            raise BadRequest(f"The request is too long. A text has up to {MAX_TEXT:,} characters.")
        if storable(words) != words:
            raise BadRequest("The request holds a NUL character, or is not valid Unicode.")
        if isinstance(self.at, timedelta):
            self.delay_s = max(0.0, min(self.at.total_seconds(), _FAR_S))
            self.at = None
        elif self.at:
            self.at = _in_utc(self.at)


def _in_utc(time: datetime) -> datetime:
    """Postgres reads fewer offsets than Python writes."""
    if time.utcoffset() is None:
        raise BadRequest("The time needs a time zone, as in 2030-01-31T09:00:00Z.")
    try:
        return time.astimezone(UTC)
    except OverflowError:
        raise BadRequest("The time is out of range.") from None


class Answer(Struct, frozen=True, gc=False):
    id: str = ""
    repeated: bool = False  # the key was known, so nothing was added
    problem: str = ""
    message: str = ""

    def id_or_error(self) -> str:
        if self.problem:
            raise _ERRORS[self.problem](self.message)
        return self.id


class Taken(Struct):
    answers: list[Answer]
    requests: dict[str, list[Request]]  # by tenant


async def send_all(database: Database, batch: list[Asked]) -> list[Answer]:
    return await database.call("send_all", batch, list[Answer])


async def take(
    database: Database,
    names: Mapping[str, Sequence[str]],
    room: int,
    moved: Sequence[str],
    new: Sequence[Asked],
    shares: Mapping[str, Share],
) -> Taken:
    """Add `new`, delete `moved`, and read each tenant's next requests for these channels."""
    asked = {"channels": names, "room": room, "moved": moved, "new": new, "shares": shares}
    return await database.call("take_requests", asked, Taken)


async def hand_over_files(database: Database, request: Request, chat_id: str) -> None:
    """Its files were stored before anyone knew the chat's id."""
    ids = [file.id for file in request.files]
    await database.rows(update(files).where(files.c.id.in_(ids)).values(chat_id=chat_id))


async def discard_files(database: Database, ids: Sequence[str]) -> None:
    await database.rows(files.delete().where(files.c.id.in_(ids)))


async def max_file_mb(database: Database, address: str) -> int:
    """For a channel that does not exist, the default: its request will be refused anyway."""
    name = address.partition(":")[0]
    rows = await database.rows(select(channels.c.max_file_mb).filter_by(name=name))
    return int(rows[0][0] if rows else ChannelSettings.model_fields["max_file_mb"].default)


async def record_channels(
    database: Database, settings: Mapping[str, ChannelSettings], *, overwrite: bool = True
) -> None:
    """A callback's channel is left out, so that nobody can have a text of their own signed."""
    rows = [
        {"name": name, "tenant": each.tenant, "max_file_mb": each.max_file_mb}
        for name, each in sorted(settings.items())
        if not name.startswith(CALLBACK)
    ]
    if rows:
        new = insert(channels).values(rows)
        await database.rows(
            new.on_conflict_do_update(index_elements=["name"], set_=dict(new.excluded))
            if overwrite
            else new.on_conflict_do_nothing()
        )


async def record_callbacks(
    database: Database, wanted: Mapping[str, tuple[str, Sequence[str]]]
) -> None:
    """By channel: the tenant and the events. Forgets those that no running process has."""
    served = exists().where(processes.c.status["channels"].has_key(callbacks.c.channel))
    await database.rows(callbacks.delete().where(callbacks.c.channel.not_in(wanted), ~served))
    if wanted:
        new = insert(callbacks).values([(name, *each) for name, each in sorted(wanted.items())])
        await database.rows(
            new.on_conflict_do_update(index_elements=["channel"], set_=dict(new.excluded))
        )
