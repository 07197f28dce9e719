"""Looking through a chat or a thread for a create whose reply was lost."""

from typing import Literal

from postgate.adapters.platforms.shared.calls import Failed
from postgate.adapters.platforms.slack.api import Api
from postgate.adapters.platforms.slack.messages import TS, Bot, Page, Posted, page_of
from postgate.domain.content import PLACEHOLDER
from postgate.domain.outcomes import Looked
from postgate.domain.platform import Search

CLOCK_SKEW_S = 600
PAGES_PER_SEARCH = 4


async def find(api: Api, bot: Bot, search: Search) -> Looked:
    known = {s.message_id for s in search.sightings if s.chat == search.to.chat} | {search.fence}
    oldest = _oldest(search)
    ours: list[Posted] = []
    cursor = search.cursor
    extent: Literal["done", "partial", "blind"] = "partial"
    detail, wait_s = "", 0.0
    try:
        for _ in range(PAGES_PER_SEARCH):
            messages, cursor = await _page(api, search, cursor, f"{oldest:.6f}")
            ours += [
                message
                for message in messages
                if message.is_from(bot)
                and message.own_id not in known
                and float(message.ts) > oldest
            ]
            if not cursor:
                extent = "done"
                break
    except Failed as failed:
        extent = "blind" if failed.for_good else "partial"
        detail, wait_s = str(failed), failed.wait_s
    ours.sort(key=lambda message: float(message.ts))
    copies = tuple(message.own_id for message in ours if message.key == search.key)
    litter = tuple(m.ts for m in ours if m.text == PLACEHOLDER.text and m.key != search.key)
    if not copies and any(_might_be_the_file(message, search) for message in ours):
        extent, detail = "blind", "a file of that name and size is there, but without the key"
    return Looked(extent, copies, litter, cursor, wait_s, detail)


def _oldest(search: Search) -> float:
    """A message that was on record before the create is a bound on Slack's own clock."""
    earlier = (s.message_id for s in search.sightings if s.earlier and s.chat == search.to.chat)
    return max([search.began_at - CLOCK_SKEW_S, *(float(id) for id in earlier if TS.match(id))])


async def _page(api: Api, search: Search, cursor: str, oldest: str) -> Page:
    try:
        return await page_of(api, search.to.chat, search.to.thread, cursor, oldest)
    except Failed as failed:
        if failed.code != "thread_not_found":
            raise
    # A reply to a thread that does not exist lands in the chat itself.
    return await page_of(api, search.to.chat, "", cursor, oldest)


def _might_be_the_file(message: Posted, search: Search) -> bool:
    wanted = search.content.file
    return wanted is not None and any(
        (file.name, file.size) == (wanted.name, wanted.size) for file in message.files or ()
    )
