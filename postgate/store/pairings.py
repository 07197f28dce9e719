"""Senders who were let in by a pairing code rather than by the settings."""

import secrets
from collections.abc import Collection, Sequence
from datetime import timedelta
from typing import Any

from sqlalchemy import ColumnElement, delete, func, select, true, update
from sqlalchemy.dialects.postgresql import insert

from postgate.domain.access import Role
from postgate.domain.chat import ChatRef
from postgate.domain.inbound import Sender
from postgate.store.database import Database
from postgate.store.tables import pairings

CODE_LASTS = timedelta(hours=1)
MAX_OPEN_CODES = 20  # for each account
_ALPHABET = "ABCDEFGHJKLMNPQRSTUVWXYZ23456789"  # without 0, O, 1 and I

_open = pairings.c.role.is_(None) & (pairings.c.expires_at > func.now())
_lapsed = pairings.c.role.is_(None) & (pairings.c.expires_at <= func.now())


async def roles(database: Database, account: str, senders: Collection[str]) -> dict[str, Role]:
    paired = select(pairings.c.sender, pairings.c.role).where(
        pairings.c.account == account, pairings.c.sender.in_(senders), pairings.c.role.is_not(None)
    )
    return dict(await database.rows(paired))


async def code_for(database: Database, ref: ChatRef, sender: Sender) -> str | None:
    """The sender's open code, made if need be. None if too many strangers are waiting."""
    waiting = select(pairings.c.sender, pairings.c.code).where(
        pairings.c.account == ref.account, _open
    )
    codes: dict[str, str] = dict(await database.rows(waiting))
    if sender.id in codes or len(codes) >= MAX_OPEN_CODES:
        return codes.get(sender.id)
    await database.rows(delete(pairings).where(_lapsed))
    new = insert(pairings).values(
        account=ref.account,
        sender=sender.id,
        channel=ref.channel,
        tenant=ref.tenant,
        chat=ref.chat,
        name=sender.name,
        code="".join(secrets.choice(_ALPHABET) for _ in range(8)),
        expires_at=func.now() + CODE_LASTS,
    )
    rows = await database.rows(new.on_conflict_do_nothing().returning(pairings.c.code))
    return rows[0].code if rows else None


async def listing(database: Database, tenant: str | None) -> Sequence[Any]:
    rows = select(pairings).where(_of(tenant), ~_lapsed)
    return await database.rows(rows.order_by(pairings.c.channel, pairings.c.expires_at))


async def approve(database: Database, tenant: str | None, code: str, role: Role, by: str) -> Any:
    """The pairing, or None if no open one has this code."""
    approving = update(pairings).where(_of(tenant), _open, pairings.c.code == code.strip().upper())
    rows = await database.rows(approving.values(role=role, approved_by=by).returning(pairings))
    return rows[0] if rows else None


async def revoke(database: Database, tenant: str | None, channel: str, sender: str) -> bool:
    revoking = delete(pairings).where(_of(tenant)).filter_by(channel=channel, sender=sender)
    return bool(await database.rows(revoking.returning(pairings.c.sender)))


def _of(tenant: str | None) -> ColumnElement[bool]:
    """None is the operator, who sees every tenant."""
    return true() if tenant is None else pairings.c.tenant == tenant
