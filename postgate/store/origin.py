"""Telling a restore from backup, which has lost commits, from a restart or a fail-over."""

from collections.abc import Mapping
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import text

from postgate.domain.requests import CALLBACK
from postgate.store.database import Database

_TAKE_AS_WHOLE = """
    INSERT INTO postgate.origin
    SELECT 'postgate', identity, timeline, table_oid, server_started_at, NULL, false
    FROM postgate.whereabouts()
    ON CONFLICT (name) DO
"""
_FIRST_START = text(f"{_TAKE_AS_WHOLE} NOTHING")
_VOUCH = text(f"""
    {_TAKE_AS_WHOLE} UPDATE SET
        identity = excluded.identity, timeline = excluded.timeline, table_oid = excluded.table_oid,
        server_started_at = excluded.server_started_at
    WHERE origin.server_started_at IS NOT NULL
    RETURNING true
""")
_COMPARE = text("""
    SELECT o.restored_at, o.recovering, CASE
        WHEN o.identity <> w.identity THEN 'it is a copy of another'
        WHEN o.recovering THEN NULL
        WHEN o.timeline <> w.timeline AND NOT w.was_standby
            THEN 'its server was recovered to an earlier point'
        WHEN o.server_started_at IS NULL THEN 'an operator said so'
    END AS sign
    FROM postgate.origin o, postgate.whereabouts() w FOR UPDATE OF o
""")
_BEHIND = text("""
    SELECT EXISTS (
        SELECT FROM unnest(CAST(:ids AS uuid[]), CAST(:versions AS bigint[])) seen(id, version)
        WHERE version > coalesce((SELECT version FROM postgate.chats WHERE id = seen.id), 0))
""")
_BEGIN_RECOVERY = text("""
    WITH processes AS (DELETE FROM postgate.processes),
    -- From an old cursor, a platform would give again what has been answered since.
    cursors AS (DELETE FROM postgate.cursors),
    requests AS (
        UPDATE postgate.requests SET backed_up_at = coalesce(backed_up_at, (
            SELECT coalesce(max(at), 'epoch') FROM postgate.chats WHERE account <> ''))
        WHERE NOT starts_with(channel, :callback)
          AND coalesce(due_at <= to_timestamp(postgate.clock()), true))
    UPDATE postgate.origin
    SET identity = w.identity, timeline = w.timeline, table_oid = w.table_oid,
        server_started_at = NULL, restored_at = to_timestamp(postgate.clock()), recovering = true
    FROM postgate.whereabouts() w
    RETURNING restored_at
""")
# Processes that joined after the backup may still be running, under epochs that it has not seen.
_SKIP_EPOCHS = text("""
    SELECT setval(name, greatest(nextval(name), extract(epoch FROM now())::bigint))
    FROM pg_get_serial_sequence('postgate.processes', 'epoch') name
""")
_END_RECOVERY = text("""
    UPDATE postgate.origin SET recovering = false, server_started_at = pg_postmaster_start_time()
    WHERE recovering AND restored_at = :restored_at
""")
_DECLARE = text("UPDATE postgate.origin SET server_started_at = NULL, recovering = false")


class Witness(NamedTuple):
    """What a process that was already running remembers."""

    restored_at: datetime | None  # the latest restore that it knows of
    versions: Mapping[str, int]  # by chat
    rewound: bool  # it has already met a chat that had gone back


class Finding(NamedTuple):
    restored_at: datetime | None
    recovering: bool
    sign: str | None = None  # of a restore that nobody had noticed


async def examine(database: Database, witness: Witness) -> Finding:
    async with database.transaction() as connection:
        await connection.execute(_FIRST_START)
        found = Finding(*(await connection.execute(_COMPARE)).one())
        sign, noticed, known = found.sign, found.restored_at, witness.restored_at
        # What it remembers from before a restore that another process dealt with proves nothing.
        if not (sign or found.recovering or (noticed and (not known or noticed > known))):
            seen = {"ids": list(witness.versions), "versions": list(witness.versions.values())}
            if witness.rewound or await connection.scalar(_BEHIND, seen):
                sign = "it lacks commits that this process has seen"
        if sign:
            await connection.execute(_SKIP_EPOCHS)
            restored_at = await connection.scalar(_BEGIN_RECOVERY, {"callback": CALLBACK})
            return Finding(restored_at, True, sign)
        await connection.execute(_VOUCH)
        return found


async def end_recovery(database: Database, restored_at: datetime) -> None:
    await database.rows(_END_RECOVERY, {"restored_at": restored_at})


async def declare_restored(database: Database) -> None:
    await database.rows(_FIRST_START)
    await database.rows(_DECLARE)


async def declare_moved(database: Database) -> bool:
    """False if it is already known to have been restored."""
    return bool(await database.rows(_VOUCH))
