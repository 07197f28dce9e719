"""Following the archives. A live message is only a hint to read on, so none can be missed."""

import asyncio
import logging
from xml.etree.ElementTree import Element

import anyio
import msgspec

from postgate.adapters.platforms.xmpp import archive, reading, rooms
from postgate.adapters.platforms.xmpp import stanzas as xml
from postgate.adapters.platforms.xmpp.stream import Declined, Stream
from postgate.domain.errors import Misconfigured, Unreachable
from postgate.domain.inbound import Inbound, Receipt
from postgate.domain.platform import Inbox

log = logging.getLogger(__name__)

Positions = dict[str, tuple[str, str]]  # by archive: the id and time of the last entry read


class Listener:
    def __init__(self, stream: Stream, reader: reading.Reader, inbox: Inbox) -> None:
        self._stream, self._reader, self._inbox = stream, reader, inbox
        self._settings = settings = stream.settings
        self._positions = msgspec.json.decode(inbox.cursor or "{}", type=Positions)
        self._stirred = {name: anyio.Event() for name in (settings.jid, *settings.join)}
        self._receipts: list[Receipt] = []
        self._complaints: dict[str, str] = {}

    async def run(self) -> None:
        stream, jid = self._stream, self._settings.jid
        stream.on_message = self._stir
        stream.on_close = lambda: self._stirred[jid].set()
        followers = []
        try:
            stream.send(xml.element(f"{xml.CLIENT}presence"))
            for name in (*self._settings.join, jid):
                await self._catch_up(name)
                followers.append(asyncio.create_task(self._follow(name)))
            ended, _ = await asyncio.wait(followers, return_when=asyncio.FIRST_EXCEPTION)
            ended.pop().result()
        finally:
            stream.on_message = lambda message: None
            stream.send(xml.element(f"{xml.CLIENT}presence", type="unavailable"))
            for follower in followers:
                follower.cancel()
            with anyio.CancelScope(shield=True):
                await asyncio.gather(*followers, return_exceptions=True)

    def _stir(self, stanza: Element) -> None:
        sender, _ = xml.origin(stanza)
        if receipt := reading.receipt(stanza):  # not every server archives these
            self._receipts.append(receipt)
        elif stanza.find(f"{xml.CLIENT}body") is None:
            return
        in_room = sender in self._settings.join and not receipt
        self._stirred[sender if in_room else self._settings.jid].set()

    async def _follow(self, name: str) -> None:
        while True:
            with anyio.move_on_after(self._settings.heartbeat_s):
                await self._stirred[name].wait()
            self._stirred[name] = anyio.Event()
            await self._catch_up(name)

    async def _catch_up(self, name: str) -> None:
        settings = self._settings
        if name != settings.jid:
            return await self._catch_up_in_room(name)
        try:
            await self._read_on(name)
        except Declined as error:
            raise Unreachable(f"the XMPP archive cannot be read: {error}") from None
        receipts, self._receipts = self._receipts, []
        if receipts:
            await self._inbox.store(receipts)
        return self._inbox.heard(settings.heartbeat_s + 2 * settings.timeout_s)

    async def _catch_up_in_room(self, room: str) -> None:
        """A room that fails holds up nothing else, and is tried again at the next heartbeat."""
        try:
            await rooms.enter(self._stream, room)
            await self._read_on(room)
            self._complaints.pop(room, None)
        except (Declined, Misconfigured, Unreachable) as error:
            self._stream.rooms.discard(room)
            if self._stream.is_open and self._complaints.get(room) != str(error):
                self._complaints[room] = str(error)
                log.warning("the room %s cannot be read: %s", room, error)

    async def _read_on(self, name: str) -> None:
        if name not in self._positions:  # what was said before the first start is left alone
            last = await archive.newest(self._stream, name)
            await self._store([], name, (last.id, last.stamp) if last else ("", ""))
        complete = False
        while not complete:
            entries, complete = await self._next_page(name)
            if entries:
                position = entries[-1].id, entries[-1].stamp
                await self._store(await self._items(name, entries), name, position)

    async def _items(self, name: str, entries: list[archive.Entry]) -> list[Inbound]:
        if name == self._settings.jid:
            return [item for entry in entries if (item := self._reader.direct(entry))]
        features = await self._stream.features(name)  # what it proves can change at any time
        return [item for entry in entries if (item := self._reader.in_room(entry, name, features))]

    async def _next_page(self, name: str) -> archive.Page:
        after, stamp = self._positions[name]
        try:
            return await archive.page(self._stream, name, after)
        except Declined as error:
            if str(error) != "item-not-found":
                raise
        return await archive.page(self._stream, name, start=stamp)  # that entry has expired

    async def _store(self, items: list[Inbound], name: str, position: tuple[str, str]) -> None:
        # A position counts only once its items are stored. An older one costs only a second read.
        cursor = msgspec.json.encode(self._positions | {name: position}).decode()
        await self._inbox.store(items, cursor)
        self._positions[name] = position
