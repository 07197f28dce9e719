"""Noticing a restore from backup, and putting its unfinished work in doubt before any goes on.

Any number of processes may do so at once, and one that is interrupted is relieved by the next.
"""

import logging
from datetime import datetime
from functools import partial

from sqlalchemy import null, select, union

from postgate.domain import events as e
from postgate.domain import restoring
from postgate.domain.chat import GATEWAY, ChatRef
from postgate.domain.requests import CALLBACK
from postgate.store import origin
from postgate.store.database import Database
from postgate.store.log import Log
from postgate.store.tables import agenda, chats, outbox, post_states
from postgate.tasks import background

log = logging.getLogger(__name__)

AT_ONCE = 500


class Restores:
    def __init__(self, chat_log: Log) -> None:
        self._log = chat_log
        self._restored_at: datetime | None = None

    async def check(self) -> None:
        """At the start, and whenever the server may be another."""
        database, rewound = self._log.database, self._log.rewound
        witness = origin.Witness(self._restored_at, self._log.versions(), rewound)
        found = await origin.examine(database, witness)
        if found.sign:
            log.warning(
                "The database has been restored from a backup: %s. Its undelivered posts are now "
                "in doubt, and its unfinished turns are not run.",
                found.sign,
            )
        if found.recovering and found.restored_at:
            await _recover(database, found.restored_at, found.sign or "")
        if found.restored_at != self._restored_at:
            self._log.forget()
        self._restored_at, self._log.rewound = found.restored_at, False


async def _recover(database: Database, restored_at: datetime, sign: str) -> None:
    posts = post_states.c
    # By state as well, for which there is an index.
    owed = posts.settled_at.is_(None) & (posts.state != "delivered")
    unfinished = union(
        select(posts.chat_id, posts.id).where(owed),
        select(outbox.c.chat_id, outbox.c.post_id),
        select(agenda.c.chat_id, null()),
    ).subquery()
    # A callback may arrive twice in any case.
    query = select(unfinished.c.id, *chats.c[ChatRef._fields]).where(
        chats.c.id == unfinished.c.chat_id, ~chats.c.channel.startswith(CALLBACK)
    )
    async with database.connection(None) as connection:
        work = (await connection.execute(query.order_by(chats.c.id, unfinished.c.id))).all()

    at = restored_at.timestamp()
    async with background() as tasks:
        own = Log(database, patient=False)  # which is not fenced, and starts no call or run
        tasks.start_soon(own.run)
        for start in range(0, len(work), AT_ONCE):
            changes = [
                own.submit(ChatRef(*ref), partial(restoring.doubt_post, id=id, restored_at=at), id)
                if id
                else own.submit(ChatRef(*ref), partial(restoring.end_turns, restored_at=at))
                for id, *ref in work[start : start + AT_ONCE]
            ]
            for change in changes:
                await change.result()
        if sign:
            await own.change(GATEWAY, lambda stream: stream.record(e.RestoreNoticed(sign)))
    await origin.end_recovery(database, restored_at)
