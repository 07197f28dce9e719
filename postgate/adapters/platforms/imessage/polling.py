"""Receiving by row number. The server's webhooks are unsigned and tried once, so none are used."""

import re
import time
from collections import deque
from collections.abc import AsyncIterator

import anyio

from postgate.adapters.platforms.imessage.api import PAGE, Api
from postgate.adapters.platforms.imessage.rows import Row, read
from postgate.adapters.platforms.shared.calls import CALL_TIMEOUT_S
from postgate.adapters.platforms.shared.feeds import MAX_AGE_S
from postgate.adapters.platforms.shared.webhooks import readable
from postgate.domain.inbound import Inbound
from postgate.domain.platform import Inbox

# Messages writes a row before its chat, its files and its fate, so rows are reread for this long.
SETTLE_S = 30.0


async def follow(api: Api, inbox: Inbox, mention: re.Pattern[str], every_s: float) -> None:
    """The cursor is the number up to which rows have settled."""
    newest = max((row.number for row in readable(await api.rows(sort="DESC"), Row)), default=0)
    # A cursor beyond the newest row belongs to a database that has since been replaced.
    settled = min(newest, int(inbox.cursor or newest))
    await inbox.store([], str(settled))
    highest: deque[tuple[float, int]] = deque()  # when each poll ended, and its highest row
    stored: set[Inbound] = set()
    while True:
        began, top, seen = time.monotonic(), settled, set()
        async for rows in _pages(api, settled):
            items = [item for row in rows if (item := read(row, mention))]
            if fresh := [item for item in items if item not in stored]:
                await inbox.store(fresh)
            seen.update(items)
            top = max([top, *(row.number for row in rows)])
            inbox.heard(every_s + 2 * CALL_TIMEOUT_S)
        stored = seen
        highest.append((time.monotonic(), top))
        while highest and highest[0][0] < began - SETTLE_S:
            settled = max(settled, highest.popleft()[1])
        await inbox.store([], str(settled))
        await anyio.sleep(every_s)


async def _pages(api: Api, above: int) -> AsyncIterator[list[Row]]:
    """By number and not by time, since a Mac that wakes gets messages with their old dates."""
    where = [{"statement": "message.ROWID > :above", "args": {"above": above}}]
    after, offset = int((time.time() - MAX_AGE_S) * 1000), 0
    while True:
        page = await api.rows(where=where, after=after, offset=offset)
        yield list(readable(page, Row))
        if len(page) < PAGE:
            return
        offset += PAGE
