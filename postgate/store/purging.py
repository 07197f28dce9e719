"""Deleting from chats beside running gateways, which may hold what is deleted in memory."""

from collections.abc import Sequence

import anyio
from sqlalchemy import text
from sqlalchemy.ext.asyncio import AsyncConnection

from postgate.domain.chat import GATEWAY, Chat
from postgate.store.log import Log

_OUTDATE = text("""
    UPDATE postgate.chats SET version = version + 1,
        lane = lane || jsonb_build_object('purges', coalesce((lane ->> 'purges')::int, 0) + 1)
    WHERE id = ANY (CAST(:ids AS uuid[]))
""")


async def outdate(connection: AsyncConnection, ids: Sequence[str]) -> None:
    """Nothing decided before can be committed, and whoever reads the chats next starts afresh.

    In a transaction, this also locks them.
    """
    await connection.execute(_OUTDATE, {"ids": list(ids)})


async def forget_what_is_erased(log: Log) -> None:
    """An erasure ends by outdating the gateway's own stream. Idle chats are not read again."""
    seen: int | None = None

    def watch(stream: Chat) -> None:
        nonlocal seen
        if seen not in (None, stream.lane.purges):
            log.forget()
        seen = stream.lane.purges

    with log.watch(GATEWAY, watch):
        await anyio.sleep_forever()
