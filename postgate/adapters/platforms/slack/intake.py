"""Storing what arrives, and reading from history what arrived while nobody listened.

The cursor is the ts of the newest message before which nothing is missing. Only the listening
replica moves it, and only once it has caught up.
"""

import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar
from weakref import WeakSet, WeakValueDictionary

import anyio
from msgspec import Struct

from postgate.adapters.platforms.shared.calls import Failed
from postgate.adapters.platforms.slack.api import Api
from postgate.adapters.platforms.slack.events import Reader
from postgate.adapters.platforms.slack.messages import PAGE_SIZE, Paged, Posted, page_of
from postgate.domain.errors import Unreachable
from postgate.domain.inbound import Inbound
from postgate.domain.platform import Inbox

T = TypeVar("T")
log = logging.getLogger(__name__)

MAX_BACKLOG_S = 24 * 3600
# Slack wants its acknowledgement within 3 s. A late one costs a repeat, which is recognised.
HISTORY_WAIT_S = 20.0
SHORT_WAIT_S = 2.0  # new messages do not wait for history that is throttled for longer
# Each has its own scope, and one that is missing would fail a call for all four.
_KINDS = ("im", "mpim", "private_channel", "public_channel")


class _Chat(Struct):
    id: str


class _Chats(Paged):
    channels: list[_Chat]


class Intake:
    def __init__(self, api: Api, reader: Reader) -> None:
        self._api = api
        self._reader = reader
        self._newest = "0"
        self._caught_up = False
        self._since: float | None = None  # while catching up: from when
        self._read: set[str] = set()  # the chats that new messages need not wait for
        self._throttled_until = 0.0
        self._waiting: WeakSet[anyio.CancelScope] = WeakSet()  # new messages, for history
        self._in_order: WeakValueDictionary[str, anyio.Lock] = WeakValueDictionary()

    async def take(self, payload: Any, inbox: Inbox) -> dict[str, str] | None:
        """Store it, and return what the acknowledgement should carry."""
        item, ts, reply = self._reader.arrival(payload)
        if item:
            earlier = await self._overtaken(inbox, item.chat) if ts else []
            self._saw(ts or "0")
            await inbox.store([*earlier, item], self._newest if self._caught_up and ts else None)
        return {"text": reply} if reply else None

    async def follow(self, inbox: Inbox) -> None:
        """Catch up, then let `take` move the cursor until cancelled. Events must be flowing."""
        cursor = inbox.cursor
        self._saw(cursor or f"{time.time():.6f}")
        self._since = max(float(cursor), time.time() - MAX_BACKLOG_S) if cursor else None
        self._read = set()
        try:
            if self._since is None or await self._catch_up(inbox, self._since):
                self._caught_up, self._since = True, None
                await inbox.store([], self._newest)
            await anyio.sleep_forever()
        finally:
            self._caught_up, self._since = False, None

    async def _overtaken(self, inbox: Inbox, chat: str) -> list[Inbound]:
        """What a new message would overtake, as its chat has not been caught up with yet."""
        in_time = anyio.move_on_after(HISTORY_WAIT_S)
        async with self._in_order.setdefault(chat, anyio.Lock(fast_acquire=True)):
            throttled = time.monotonic() < self._throttled_until
            if self._since is None or chat in self._read or throttled:
                return []
            self._read.add(chat)
            with in_time, suppress(Failed, Unreachable):
                self._waiting.add(in_time)
                missed = self._missed(inbox, chat, self._since)
                return self._items(chat, [each async for each in missed])
            return []

    def _items(self, chat: str, messages: list[Posted]) -> list[Inbound]:
        in_order = sorted(messages, key=lambda message: float(message.ts))
        return [item for message in in_order if (item := self._reader.item(chat, message))]

    def _saw(self, ts: str) -> None:
        self._newest = max(self._newest, ts, key=float)

    async def _catch_up(self, inbox: Inbox, since: float) -> bool:
        """Whether nothing is left that another try could read."""
        failures: list[Exception] = []
        async for chat in self._chats(inbox, failures):
            missed: dict[str, Posted] = {}
            try:
                async for message in self._missed(inbox, chat, since):
                    missed[message.ts] = message
            except (Failed, Unreachable) as failed:
                failures.append(failed)
            if items := self._items(chat, list(missed.values())):
                await inbox.store(items)
                self._saw(max(missed, key=float))
            self._read.add(chat)
        for reason in {str(failure) for failure in failures}:
            log.warning("Could not read all that was written in Slack meanwhile: %s", reason)
        return not any(isinstance(failure, Unreachable) for failure in failures)

    async def _chats(self, inbox: Inbox, failures: list[Exception]) -> AsyncIterator[str]:
        for kind in _KINDS:
            listing = partial(self._api.call, "users.conversations", _Chats, types=kind)
            cursor: str | None = ""
            while cursor is not None:
                try:
                    page = await self._patiently(
                        inbox,
                        partial(listing, cursor=cursor, limit=PAGE_SIZE, exclude_archived=True),
                    )
                except (Failed, Unreachable) as failed:
                    failures.append(failed)
                    break
                for chat in page.channels:
                    yield chat.id
                cursor = page.response_metadata.next_cursor or None

    async def _missed(
        self, inbox: Inbox, chat: str, since: float, thread: str = ""
    ) -> AsyncIterator[Posted]:
        # A chat is read past `since`, to the end of the page: older messages may have new replies.
        oldest = f"{since:.6f}" if thread else ""
        cursor = ""
        while True:
            messages, cursor = await self._patiently(
                inbox, partial(page_of, self._api, chat, thread, cursor, oldest)
            )
            for message in messages:
                if float(message.ts) > since:
                    yield message
                if not thread and float(message.latest_reply or 0) > since:
                    async for reply in self._missed(inbox, chat, since, message.ts):
                        yield reply
            if not cursor or (not thread and messages and float(messages[-1].ts) <= since):
                return

    async def _patiently(self, inbox: Inbox, read: Callable[[], Awaitable[T]]) -> T:
        """Any large workspace meets the rate limit. Raises Failed only where that is final."""

        async def once() -> T:
            try:
                return await read()
            except Failed as failed:
                if failed.for_good:
                    raise
                if failed.wait_s > SHORT_WAIT_S:
                    self._throttled_until = time.monotonic() + failed.wait_s
                    for waiting in self._waiting:
                        waiting.cancel()
                raise Unreachable(str(failed), failed.wait_s) from None

        return await inbox.insist(once)
