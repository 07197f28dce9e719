"""Looking through a room's history for a create whose reply was lost."""

from typing import Literal

from postgate.adapters.platforms.matrix.api import Api
from postgate.adapters.platforms.matrix.events import MESSAGE, Event, page_back
from postgate.adapters.platforms.shared.calls import Failed
from postgate.domain.content import PLACEHOLDER
from postgate.domain.outcomes import Looked
from postgate.domain.platform import Search

CLOCK_SKEW_S = 600
PAGE_SIZE = 50
PAGES_PER_SEARCH = 4


async def find(api: Api, me: str, search: Search) -> Looked:
    events: list[Event] = []
    cursor = search.cursor
    extent: Literal["done", "partial", "blind"] = "partial"
    detail, wait_s = "", 0.0
    try:
        for _ in range(PAGES_PER_SEARCH):
            page = await page_back(api, search.to.chat, [MESSAGE], cursor, limit=PAGE_SIZE)
            recent = _since_the_create(page.events, me, search)
            events += recent
            cursor = page.older
            if not cursor or len(recent) < len(page.events):
                extent, cursor = "done", ""
                break
    except Failed as failed:
        extent = "blind" if failed.for_good else "partial"
        detail, wait_s = str(failed), failed.wait_s
    return Looked(extent, *_copies_and_litter(events, me, search), cursor, wait_s, detail)


def _since_the_create(events: list[Event], me: str, search: Search) -> list[Event]:
    """Cut a page, newest first, at the first sign that the rest was there before the create."""
    earlier = {s.message_id for s in search.sightings if s.earlier and s.chat == search.to.chat}
    horizon_ms = (search.began_at - CLOCK_SKEW_S) * 1000
    # Other servers and bridges stamp events as they like, so one of theirs proves nothing.
    all_old = all(event.origin_server_ts < horizon_ms for event in events)
    for index, event in enumerate(events):
        old = event.origin_server_ts < horizon_ms and (all_old or event.sender == me)
        if event.event_id in earlier or (old and event.content.key != search.key):
            return events[:index]
    return events


def _copies_and_litter(
    events: list[Event], me: str, search: Search
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    known = {s.message_id for s in search.sightings if s.chat == search.to.chat} | {search.fence}
    # Redaction removes the key along with the rest of the content.
    ours = [event for event in reversed(events) if event.sender == me and event.content.key]
    edited = {event.relation.event_id for event in ours if event.is_edit}
    copies, litter = [], []
    for event in ours:
        if event.is_edit or event.event_id in known:
            continue
        # An event keeps its first content, so a placeholder that has been filled looks like one.
        filled = event.event_id in edited or event.unsigned.relations.edit is not None
        if event.content.key == search.key:
            copies.append(event.event_id)
        elif event.content.body == PLACEHOLDER.text and not filled:
            litter.append(event.event_id)
    return tuple(copies), tuple(litter)
