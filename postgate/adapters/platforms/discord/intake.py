"""Storing one connection's events in order, and the history that no session delivered."""

import logging
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import anyio
from anyio.abc import TaskGroup
from msgspec import convert

from postgate.adapters.platforms.discord.api import MESSAGES, PAGE_SIZE, Api
from postgate.adapters.platforms.discord.interactions import Interactions
from postgate.adapters.platforms.discord.payloads import (
    Channel,
    ChatMessage,
    Guild,
    Identified,
    Interaction,
    Ready,
)
from postgate.adapters.platforms.discord.position import Position
from postgate.adapters.platforms.discord.reading import (
    LOOKUP_TIMEOUT_S,
    Place,
    Reader,
    place_of,
    read_interaction,
)
from postgate.adapters.platforms.shared.calls import Failed
from postgate.domain.inbound import Inbound, Message, Press
from postgate.domain.platform import Inbox

log = logging.getLogger(__name__)

MESSAGE_CONTENT = 1 << 15
MAX_WAITING_EVENTS = 5_000
MAX_BATCH = 200
# How long an interaction waits for its turn before it overtakes what came earlier.
PATIENCE_S = 1.0
HISTORY_PAUSE_S = 5.0


class Event(NamedTuple):
    seq: int
    name: str
    data: Any


class _Urgent(NamedTuple):
    item: Message | Press
    stored: anyio.Event


class Intake:
    """Changes to the position count once they are stored, so a failure discards both."""

    def __init__(
        self,
        api: Api,
        reader: Reader,
        interactions: Interactions,
        inbox: Inbox,
        position: Position,
        tasks: TaskGroup,
    ) -> None:
        self._api = api
        self._reader = reader
        self._interactions = interactions
        self._inbox = inbox
        self._position = position
        self._tasks = tasks
        self._waiting: deque[Event] = deque()
        self._room = anyio.Semaphore(MAX_WAITING_EVENTS, fast_acquire=True)
        self._work = anyio.Event()
        self._paused_until: dict[str, float] = {}
        self.seq = position.seq  # nothing up to here would be lost with this process

    async def take(self, event: Event) -> None:
        if event.name == "INTERACTION_CREATE":
            event = event._replace(data=self._hurry(event.data))
        await self._room.acquire()
        self._waiting.append(event)
        self._work.set()

    async def run(self) -> None:
        while True:
            if self._waiting:
                count = min(len(self._waiting), MAX_BATCH)
                await self._store([self._waiting.popleft() for _ in range(count)])
            elif channel := next(filter(self._is_due, self._position.owed), None):
                await self._inbox.store(await self._backfill(channel), self._position.cursor)
            else:
                self._work = anyio.Event()
                with anyio.move_on_after(HISTORY_PAUSE_S if self._position.owed else None):
                    await self._work.wait()

    def _hurry(self, data: Any) -> _Urgent | None:
        with _skipping_unreadable("interaction"):
            interaction = convert(data, Interaction)
            if item := read_interaction(interaction):
                self._interactions.expect(interaction)
                urgent = _Urgent(item, anyio.Event())
                self._tasks.start_soon(self._confirm, urgent)
                return urgent
        return None

    async def _confirm(self, urgent: _Urgent) -> None:
        with anyio.move_on_after(PATIENCE_S):
            await urgent.stored.wait()
        if not urgent.stored.is_set():
            await self._inbox.store([urgent.item])
        await self._interactions.confirm(urgent.item)

    async def _store(self, events: list[Event]) -> None:
        items: list[Inbound] = []
        for event in events:
            self._room.release()
            with _skipping_unreadable(event.name):
                items += await self._read(event)
        self._position.seq = events[-1].seq
        # Most other events are echoes of edits, and replaying them does no harm.
        if items or any(event.name in ("READY", "GUILD_CREATE") for event in events):
            await self._inbox.store(items, self._position.cursor)
        self.seq = self._position.seq
        for event in events:
            if isinstance(event.data, _Urgent):
                event.data.stored.set()

    async def _read(self, event: Event) -> list[Inbound]:
        match event.name:
            case "MESSAGE_CREATE":
                return await self._live(convert(event.data, ChatMessage))
            case "INTERACTION_CREATE" if event.data:
                return [event.data.item]
            case "READY":
                self._position.begin(convert(event.data, Ready))
            case "GUILD_CREATE":
                guild = convert(event.data, Guild)
                for channel in (*guild.channels, *guild.threads):
                    self._reader.places[channel.id] = place_of(channel, guild.id)
                self._position.survey(guild)
            case "CHANNEL_CREATE" | "THREAD_CREATE" | "THREAD_UPDATE":
                channel = convert(event.data, Channel)
                self._reader.places[channel.id] = place_of(channel)
        return []

    async def _live(self, message: ChatMessage) -> list[Inbound]:
        position, channel = self._position, message.channel_id
        position.newest = max(position.newest, int(message.id))
        if message.guild_id is None:
            self._reader.places[channel] = Place(channel, direct=True)
            position.remember_direct(channel)
        items = await self._backfill(channel) if self._is_due(channel) else []
        item = await self._translate(message)
        # While a long history is being read, a new message takes its turn at the end of it.
        if item and not (isinstance(item, Message) and self._is_due(channel)):
            items.append(item)
        return items

    def _is_due(self, channel: str) -> bool:
        return (
            channel in self._position.owed
            and self._paused_until.get(channel, 0.0) <= time.monotonic()
        )

    async def _backfill(self, channel: str) -> list[Inbound]:
        """The next page that is owed. A channel whose history fails holds up nothing else."""
        owed = self._position.owed
        items: list[Inbound] = []
        try:
            page = await self._api.get(
                list[Any],
                MESSAGES,
                channel,
                params={"after": owed[channel], "limit": PAGE_SIZE},
                timeout_s=LOOKUP_TIMEOUT_S,
            )
            for data in reversed(page):
                with _skipping_unreadable("message"):
                    if item := await self._translate(convert(data, ChatMessage)):
                        items.append(item)
        except Failed as failed:
            if not failed.for_good:
                log.warning("Cannot read the history of Discord channel %s: %s", channel, failed)
                self._paused_until[channel] = time.monotonic() + (failed.wait_s or HISTORY_PAUSE_S)
                return []
            page = []
        if len(page) < PAGE_SIZE:
            del owed[channel]
        else:
            owed[channel] = int(convert(page[0], Identified).id)
        return items

    async def _translate(self, message: ChatMessage) -> Inbound | None:
        return await self._reader.read(message, bool(self._position.intents & MESSAGE_CONTENT))


@contextmanager
def _skipping_unreadable(what: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        log.warning("Skipped an unreadable Discord %s (%s)", what, type(error).__name__)
