"""Reading the account's or a room's message archive (XEP-0313)."""

import secrets
from datetime import UTC, datetime
from typing import NamedTuple
from xml.etree.ElementTree import Element

from postgate.adapters.platforms.xmpp import stanzas as xml
from postgate.adapters.platforms.xmpp.stream import Stream
from postgate.domain.outcomes import Looked
from postgate.domain.platform import Search

PAGE_SIZE = 50
PAGES_PER_LOOK = 10
CLOCK_SKEW_S = 600


class Entry(NamedTuple):
    id: str
    stamp: str
    message: Element


class Page(NamedTuple):
    entries: list[Entry]
    complete: bool


async def page(stream: Stream, archive: str, after: str = "", **filters: str) -> Page:
    paging = [xml.element(f"{xml.PAGING}max", text=str(PAGE_SIZE))]
    paging += [xml.element(f"{xml.PAGING}after", text=after)] if after else []
    return await _query(stream, archive, paging, filters)


async def newest(stream: Stream, archive: str) -> Entry | None:
    paging = [xml.element(f"{xml.PAGING}max", text="1"), xml.element(f"{xml.PAGING}before")]
    return next(iter((await _query(stream, archive, paging, {})).entries), None)


async def _query(
    stream: Stream, archive: str, paging: list[Element], filters: dict[str, str]
) -> Page:
    fields = [
        xml.element(f"{xml.FORM}field", xml.element(f"{xml.FORM}value", text=value), var=name)
        for name, value in {"FORM_TYPE": xml.MAM.strip("{}"), **filters}.items()
        if value
    ]
    fields[0].set("type", "hidden")
    form = xml.element(f"{xml.FORM}x", *fields, type="submit")
    name = secrets.token_hex(8)
    limits = xml.element(f"{xml.PAGING}set", *paging)
    query = xml.element(f"{xml.MAM}query", form, limits, queryid=name)
    with stream.collecting(name) as results:
        reply = await stream.ask(archive, query, "set")
    entries = [
        Entry(result.get("id", ""), xml.attribute(result, f"*/{xml.DELAY}delay", "stamp"), message)
        for wrapper in results
        if wrapper.get("from", stream.settings.jid) == archive
        for result in wrapper.iterfind(f"{xml.MAM}result")
        for message in result.iterfind(f"{xml.FORWARD}forwarded/{xml.CLIENT}message")
    ]
    complete = xml.attribute(reply, f"{xml.MAM}fin", "complete") in ("true", "1")
    return Page(entries, complete or not entries)


async def look(stream: Stream, search: Search) -> Looked:
    """A message's origin-id begins with its create's key."""
    settings, chat = stream.settings, search.to.chat
    since = datetime.fromtimestamp(search.began_at - CLOCK_SKEW_S, UTC)
    filters = {"start": since.strftime("%Y-%m-%dT%H:%M:%SZ")}
    archive = chat if chat in settings.join else settings.jid
    if archive != chat:
        filters["with"] = chat
    copies: list[str] = []
    cursor = search.cursor
    for _ in range(PAGES_PER_LOOK):
        entries, complete = await page(stream, archive, cursor, **filters)
        for entry in entries:
            sender, nick = xml.origin(entry.message)
            ours = nick == settings.room_nick if archive == chat else sender == settings.jid
            name = xml.attribute(entry.message, f"{xml.IDS}origin-id", "id")
            if ours and name.startswith(f"{search.key}."):
                copies.append(name)
        if complete:
            return Looked("done", tuple(copies))
        cursor = entries[-1].id
    return Looked("partial", tuple(copies), cursor=cursor)
