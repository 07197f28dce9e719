"""Reading a chat's stream. It is committed in order, so a reader needs only its own position."""

from collections.abc import AsyncGenerator

import msgspec
from sqlalchemy import Double, Select, Text, cast, func, select

from postgate.domain.chat import Chat, ChatRef
from postgate.domain.events import Record
from postgate.store.database import Database
from postgate.store.log import Log
from postgate.store.signal import Signal
from postgate.store.tables import contents, events

PAGE = 500
_decoder = msgspec.json.Decoder(Record)


def select_records() -> Select[str, str]:
    """Rows of a chat id and something for `decode`, to be filtered and ordered by the caller."""
    record = func.json_build_object(
        *("seq", events.c.seq, "at", cast(func.extract("epoch", events.c.at), Double)),
        *(
            "event",
            events.c.data,
            "body",
            func.coalesce(contents.c.body, func.jsonb_build_object()),
        ),
    )
    same = (contents.c.chat_id == events.c.chat_id) & (contents.c.seq == events.c.seq)
    return select(events.c.chat_id, cast(record, Text)).select_from(
        events.outerjoin(contents, same)
    )


def decode(row: str) -> Record:
    return _decoder.decode(row)


async def read_records(database: Database, chat_id: str, after: int) -> list[Record]:
    """The next page of a chat's events."""
    page = select_records().where(
        events.c.chat_id == chat_id, events.c.seq.between(after + 1, after + PAGE)
    )
    return [decode(row) for _, row in await database.rows(page.order_by(events.c.seq))]


async def follow(log: Log, ref: ChatRef, after: int = 0) -> AsyncGenerator[list[Record], None]:
    """Every event after `after`, whichever process commits it, without end."""
    moved, newest = Signal(), 0

    def watch(chat: Chat) -> None:
        nonlocal newest
        newest = chat.seq
        moved.set()

    with log.watch(ref, watch):
        while True:
            while newest <= after:
                await moved.wait()
            end = min(newest, after + PAGE)  # retention may have emptied the page
            records = await log.database.insist(lambda: read_records(log.database, ref.id, after))  # noqa: B023
            after = records[-1].seq if records else end
            yield records
