"""Sending as a part of the caller's own transaction: if and only if that commits."""

from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any

import msgspec
import psycopg
import sqlalchemy
from psycopg.rows import scalar_row

from postgate.store.codec import encode
from postgate.store.requests import Answer, Asked

if TYPE_CHECKING:
    from sqlalchemy.ext.asyncio import AsyncConnection, AsyncSession
    from sqlalchemy.orm import Session

_CALL = "SELECT CAST(postgate.try_send(CAST(CAST({} AS text) AS jsonb)) AS text)"
_PSYCOPG, _SQLALCHEMY = _CALL.format("%s"), sqlalchemy.text(_CALL.format(":asked"))


def enqueue(
    connection: "psycopg.Connection[Any] | sqlalchemy.Connection | Session",
    to: str,
    text: str,
    *,
    key: str | None = None,
    thread: str = "",
    at: datetime | timedelta | None = None,
    revises: str | None = None,
    tenant: str | None = None,
) -> str:
    """The post's id. A BadRequest leaves the transaction usable."""
    asked = encode(Asked(to, text, key, thread, at, tenant, revises))
    if isinstance(connection, psycopg.Connection):
        with psycopg.Cursor(connection, row_factory=scalar_row) as cursor:
            return _id(cursor.execute(_PSYCOPG, [asked]).fetchone())
    return _id(connection.execute(_SQLALCHEMY, {"asked": asked}).scalar_one())


async def enqueue_async(
    connection: "psycopg.AsyncConnection[Any] | AsyncConnection | AsyncSession",
    to: str,
    text: str,
    *,
    key: str | None = None,
    thread: str = "",
    at: datetime | timedelta | None = None,
    revises: str | None = None,
    tenant: str | None = None,
) -> str:
    """`enqueue`, for an asynchronous connection."""
    asked = encode(Asked(to, text, key, thread, at, tenant, revises))
    if isinstance(connection, psycopg.AsyncConnection):
        async with psycopg.AsyncCursor(connection, row_factory=scalar_row) as cursor:
            await cursor.execute(_PSYCOPG, [asked])
            return _id(await cursor.fetchone())
    return _id((await connection.execute(_SQLALCHEMY, {"asked": asked})).scalar_one())


def _id(answer: Any) -> str:
    return msgspec.json.decode(answer, type=Answer).id_or_error()
