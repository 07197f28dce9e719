"""Who did what: the events that an operator caused."""

from collections.abc import Mapping
from datetime import UTC, datetime

from msgspec import Struct
from sqlalchemy import text

from postgate.projections import views, wording
from postgate.store.database import Database
from postgate.store.feed import decode, select_records
from postgate.store.tables import BY_OPERATOR, chats, events


class Action(Struct, frozen=True):
    at: datetime
    by: str
    summary: str
    channel: str
    chat: str | None  # None: the whole channel, or with no channel the whole gateway
    subject: str | None


async def latest(
    database: Database, tenant: str | None, configured: Mapping[str, str], limit: int
) -> list[Action]:
    query = (
        select_records()
        .add_columns(chats.c.account, chats.c.channel, chats.c.chat)
        .where(text(BY_OPERATOR), chats.c.id == events.c.chat_id)
    )
    if tenant is not None:
        owners = await views.channel_owners(database) | dict(configured)
        query = query.where(views.streams_of(tenant, owners))
    actions = []
    for _, row, account, channel, chat in await database.rows(
        query.order_by(events.c.at.desc()).limit(limit)
    ):
        record = decode(row)
        at, event = datetime.fromtimestamp(record.at, UTC), record.event
        by, place = getattr(event, "by", ""), chat if account else None
        actions.append(Action(at, by, wording.describe(event), channel, place, event.subject))
    return actions
