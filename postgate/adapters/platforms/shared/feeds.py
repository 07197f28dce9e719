"""Receiving from a socket that replays nothing, beside a history that can be read by time."""

import math
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from typing import Protocol, TypeVar

import anyio

from postgate.adapters.platforms.shared.calls import parse
from postgate.adapters.platforms.shared.handlers import handling
from postgate.domain.inbound import Inbound
from postgate.domain.platform import Inbox

Event = TypeVar("Event")

MAX_BACKLOG = 10_000
MAX_AGE_S = 24 * 3600
# A server does not announce messages in exactly the order of their timestamps.
OVERLAP_S = 60


class Feed(Protocol[Event]):
    def missed(self, since: float) -> AsyncIterator[Sequence[Event]]:
        """The history from this Unix time on, each chat's oldest first."""

    def time_of(self, event: Event) -> float: ...

    async def read(self, event: Event) -> Sequence[Inbound]: ...


async def follow(
    feed: Feed[Event], receive: Callable[[], Awaitable[Event | None]], inbox: Inbox
) -> None:
    """Call it once the socket is subscribed. `receive` raises when the socket is dead.

    What arrives waits for the catch-up, and is then stored in order, as many at once as are there.
    """
    position = parse(inbox.cursor or "", tuple[float, float])
    first_start, latest = position or (time.time(), 0.0)
    if not position:
        await inbox.store([], f"[{first_start}, 0]")
    sink, source = anyio.create_memory_object_stream[Event](MAX_BACKLOG)

    async def items_of(events: Sequence[Event]) -> list[Inbound]:
        return [item for event in events for item in await feed.read(event)]

    async def store_in_order(latest: float) -> None:
        if position:
            since = max(first_start, latest - OVERLAP_S, time.time() - MAX_AGE_S)
            # The cursor stays until every chat has been read.
            async for missed in feed.missed(since):
                await inbox.store(await items_of(missed))
        async for event in source:
            waiting = range(source.statistics().current_buffer_used)
            events = [event, *(source.receive_nowait() for _ in waiting)]
            if items := await items_of(events):
                latest = max(latest, *map(feed.time_of, events))
                await inbox.store(items, f"[{first_start}, {latest}]")

    inbox.heard(math.inf)
    with source:
        async with handling() as handlers:
            with sink:
                await handlers.start(store_in_order, latest)
                while True:
                    if (event := await receive()) is not None:
                        await sink.send(event)
