"""Looking through a room's history for a create whose reply was lost."""

import time
from email.utils import mktime_tz, parsedate_tz

import httpx

from postgate.adapters.platforms.shared.calls import Failed
from postgate.adapters.platforms.shared.webhooks import readable
from postgate.adapters.platforms.webex import render
from postgate.adapters.platforms.webex.api import Api, Bot, Posted, Query
from postgate.domain.content import PLACEHOLDER
from postgate.domain.outcomes import Looked, Refused
from postgate.domain.platform import Search

MOST_PAGES = 10


async def find(api: Api, bot: Bot, search: Search) -> Looked:
    try:
        since = await _since_the_create(api, search)
    except Failed as failed:  # for good in a group, where a bot may list only its mentions
        wait_s, detail = failed.wait_s, str(failed)
        return Looked("blind" if failed.for_good else "partial", wait_s=wait_s, detail=detail)
    known = {sighting.message_id for sighting in search.sightings} | {search.fence}
    strays = [each for each in reversed(since) if each.person_id == bot.id and each.id not in known]
    copies = tuple(each.id for each in strays if _is_the_create(each, search))
    litter = tuple(
        each.id for each in strays if each.markdown == PLACEHOLDER.text and each.id not in copies
    )
    if not copies and len(strays) > len(litter):
        return Looked("blind", litter=litter, detail="a message of the bot might be this one")
    return Looked("done", copies, litter)


async def _since_the_create(api: Api, search: Search) -> list[Posted]:
    """Newest first."""
    earlier = {sighting.message_id for sighting in search.sightings if sighting.earlier}
    query: Query = {"roomId": search.to.chat}
    found: list[Posted] = []
    for _ in range(MOST_PAGES):
        page = await api.page("messages", query)
        began_at = search.began_at + _clock_lead_s(page.response)
        for posted in readable(page.items, Posted):
            if posted.id in earlier or posted.created.timestamp() < began_at:
                return found
            found.append(posted)
        if page.following is None:
            return found
        query = page.following
    raise Failed(Refused("too much has been said since"))


def _clock_lead_s(response: httpx.Response) -> float:
    """How far Webex's clock is ahead of ours, at the least."""
    if (date := parsedate_tz(response.headers.get("date", ""))) is None:
        raise Failed(Refused("the reply has no Date, so old messages cannot be told from new"))
    return mktime_tz(date) - time.time()


def _is_the_create(posted: Posted, search: Search) -> bool:
    if search.content.file or posted.parent_id != search.to.thread:
        return False
    return posted.markdown.strip() == render.markdown(search.content).strip()
