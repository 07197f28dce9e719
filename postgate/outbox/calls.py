"""Making one recorded attempt."""

import logging
from functools import partial

from postgate.domain.chat import ChatRef
from postgate.domain.outcomes import Refused, Result, Unknown
from postgate.domain.planner import Call
from postgate.domain.platform import (
    CanDelete,
    CanEdit,
    CanFind,
    CanSendFiles,
    Platform,
    Search,
    Upload,
)
from postgate.domain.post import Doubt
from postgate.outbox.breaker import explain
from postgate.store import lookups
from postgate.store.database import Database
from postgate.store.files import Files

log = logging.getLogger(__name__)


async def make(call: Call, platform: Platform, ref: ChatRef, database: Database) -> Result:
    try:
        return await _dispatch(call, platform, ref, database)
    except Exception as error:
        log.exception("A %s on channel %s raised", call.attempt.action, ref.channel)
        return Unknown(explain(error))


async def _dispatch(call: Call, platform: Platform, ref: ChatRef, database: Database) -> Result:
    attempt, to, content = call.attempt, call.to, call.content
    match attempt.action:
        case "create" if content.file:
            if isinstance(platform, CanSendFiles):
                upload = Upload(content.file, partial(Files(database).chunks, content.file))
                return await platform.create_file(to, upload, attempt.key)
        case "create" | "placeholder":
            return await platform.create(to, content, attempt.key)
        case "edit" if isinstance(platform, CanEdit):
            return await platform.edit(to, attempt.message_id, content, attempt.key)
        case "delete" if isinstance(platform, CanDelete):
            return await platform.delete(to, attempt.message_id, attempt.key)
        case "look" if call.lost and isinstance(platform, CanFind):
            lost = call.lost
            search = Search(
                to=to,
                key=attempt.key,
                content=content,
                began_at=lost.began_at,
                sightings=await database.insist(
                    lambda: lookups.sightings(database, ref, lost.began_at)
                ),
                fence=lost.fence if isinstance(lost, Doubt) else "",
                cursor=lost.cursor,
            )
            return await platform.find(search)
    return Refused("this platform has no such call", "frozen")
