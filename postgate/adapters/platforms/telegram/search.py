"""Finding a create whose reply was lost.

Message ids rise, so it has an id above the highest one known when it began: the floor. Each id
from there that the log does not account for is probed. A probe tells only whether the message is
the bot's, and other programs may share the token, so a throwaway reply then reads its text.
"""

import time
from collections.abc import Sequence
from itertools import count, islice, takewhile
from typing import Literal

import anyio
import msgspec

from postgate.adapters.platforms.telegram import files
from postgate.adapters.platforms.telegram.api import BotApi, Failure, Json
from postgate.adapters.platforms.telegram.probe import Presence, post_throwaway, probe
from postgate.adapters.platforms.telegram.render import address, reads_as
from postgate.adapters.platforms.telegram.updates import topic_of
from postgate.domain.content import PLACEHOLDER
from postgate.domain.outcomes import Looked
from postgate.domain.platform import Search

PROBES_PER_CALL = 200
THROWAWAYS_PER_CALL = 5
MAX_GAP = 3_000
LOOKAHEAD = 10
# A short search goes one id at a time, so that nothing is in flight when a flood wait begins.
SINGLE_PROBES = 25
CONCURRENT_PROBES = 5
# Without a floor, a create this recent is taken to be among this many ids before a later message.
RECENT_S = 120
LOOKBACK = 150
CLOCK_SLACK_S = 30  # `began_at` may be another machine's time

_SUPERGROUPS_BELOW = -(10**12)


def id_sequence(chat: str) -> str:
    """Private chats and basic groups share one counter. Each supergroup has its own."""
    shared = chat.removeprefix("-").isdecimal() and int(chat) > _SUPERGROUPS_BELOW
    return "" if shared else chat


class _Cursor(msgspec.Struct, omit_defaults=True):
    floor: int | None = None  # no id up to this one needs another look
    settled: set[int] = msgspec.field(default_factory=set)  # nor do these
    anchor: int = 0  # without a floor: the id from which to look back
    probes: int = 0


class _Stopped(Exception):
    def __init__(
        self, extent: Literal["partial", "blind"], detail: str, wait_s: float = 0.0
    ) -> None:
        self.extent, self.detail, self.wait_s = extent, detail, wait_s


def _stopped_by(failure: Failure) -> _Stopped:
    if failure.is_refusal:
        return _Stopped("blind", f"unexpected reply to a search: {failure.detail}")
    return _Stopped("partial", failure.detail, failure.wait_s)


class Searcher:
    """One bounded stretch of a search. Each copy and each piece of litter is reported once."""

    def __init__(self, api: BotApi, search: Search, send_interval_s: float) -> None:
        self._api = api
        self._search = search
        self._send_interval_s = send_interval_s
        self._cursor = cursor = msgspec.json.decode(search.cursor or "{}", type=_Cursor)
        self._fence = int(search.fence or 0)
        if self._fence:
            cursor.settled.add(self._fence)
        self._sighted: set[int] = set()
        sequence = id_sequence(search.to.chat)
        for chat, message_id, earlier in search.sightings:
            if message_id.isdecimal() and id_sequence(chat) == sequence:
                self._sighted.add(int(message_id))
                if earlier:
                    cursor.floor = max(cursor.floor or 0, int(message_id))
        # The highest id known to have been given out.
        self._top = max([cursor.floor or 0, *cursor.settled, *self._sighted])
        self._probes = 0
        self._throwaways = 0
        self._copies: list[int] = []
        self._litter: list[int] = []

    async def run(self) -> Looked:
        try:
            if self._fence and await self._probe([self._fence]) != [Presence.OURS]:
                raise _Stopped("blind", "the probe does not recognise the bot's own placeholder")
            if self._cursor.floor is None:
                await self._look_back()
            await self._look_ahead()
        except _Stopped as stopped:
            return self._looked(stopped.extent, stopped.detail, stopped.wait_s)
        return self._looked("done")

    async def _look_ahead(self) -> None:
        floor = self._cursor.floor or 0
        known = sum(floor < each <= self._end() for each in self._sighted | self._cursor.settled)
        if self._cursor.probes + self._end() - floor - known > MAX_GAP:
            raise _Stopped("blind", f"more than {MAX_GAP} message ids are unaccounted for")
        while batch := self._next_batch(range(floor + 1, self._end() + 1)):
            await self._examine(batch)
            floor = batch[-1]

    async def _look_back(self) -> None:
        """Find a floor, going down from a message that came after the create."""
        cursor = self._cursor
        if not self._top:
            await self._throwaway(**address(self._search.to))
        cursor.anchor = cursor.anchor or min(self._sighted | cursor.settled)
        lowest = max(cursor.anchor - LOOKBACK, 1)
        for message_id in range(cursor.anchor - 1, lowest - 1, -1):
            if self._is_open(message_id):
                await self._examine([message_id])
            if cursor.floor is not None:
                return
        if lowest > 1 and time.time() - self._search.began_at > RECENT_S:
            raise _Stopped("blind", "no message id from before the send is known")
        cursor.floor = lowest - 1

    def _end(self) -> int:
        return self._fence or self._top + LOOKAHEAD

    def _is_open(self, message_id: int) -> bool:
        return message_id not in self._sighted and message_id not in self._cursor.settled

    def _next_batch(self, ids: range) -> list[int]:
        size = 1 if self._probes < SINGLE_PROBES else CONCURRENT_PROBES
        return list(islice(filter(self._is_open, ids), size))

    async def _examine(self, ids: Sequence[int]) -> None:
        if self._probes + len(ids) > PROBES_PER_CALL:
            raise _Stopped("partial", "more message ids remain to be probed")
        # An id that was above the top when it was probed may have been given out since.
        given_out = self._top
        for message_id, presence in zip(ids, await self._probe(ids), strict=True):
            if presence is Presence.OURS:
                await self._read(message_id)
            if presence is not Presence.ABSENT or message_id <= given_out:
                self._settle(message_id)
                self._cursor.probes += 1

    async def _probe(self, ids: Sequence[int]) -> list[Presence]:
        replies: dict[int, Presence | Failure] = {}

        async def ask(message_id: int) -> None:
            replies[message_id] = await probe(self._api, self._search.to.chat, message_id)

        self._probes += len(ids)
        async with anyio.create_task_group() as tasks:
            for message_id in ids:
                tasks.start_soon(ask, message_id)
        if failures := [reply for reply in replies.values() if isinstance(reply, Failure)]:
            raise _stopped_by(max(failures, key=lambda failure: failure.wait_s))
        return [reply for each in ids if isinstance(reply := replies[each], Presence)]

    async def _read(self, message_id: int) -> None:
        # With no topic named, a reply goes to the topic of the message that it replies to.
        throwaway = await self._throwaway(reply_parameters={"message_id": message_id})
        if throwaway is None:
            return
        message = throwaway.get("reply_to_message", {})
        if message.get("message_id") != message_id:
            raise _Stopped("blind", "a reply did not bring back the message it replied to")
        # The throwaway's own date shows how Telegram's clock differs from ours.
        posted_at = time.time() - (throwaway["date"] - message["date"])
        is_older = posted_at < self._search.began_at - CLOCK_SLACK_S
        is_copy = False
        if message.get("text") == PLACEHOLDER.text:
            self._litter.append(message_id)
        elif is_copy := not is_older and self._matches(message):
            self._copies.append(message_id)
        if self._cursor.floor is None and (is_older or is_copy):
            self._cursor.floor = message_id

    def _matches(self, message: Json) -> bool:
        content = self._search.content
        if content.file:
            same = files.shows(message, content.file)
        else:
            same = reads_as(message.get("text", ""), content)
        return (
            # Whoever edited a message knew its id, so that one was never lost.
            "edit_date" not in message and topic_of(message) == self._search.to.thread and same
        )

    async def _throwaway(self, **params: object) -> Json | None:
        """None if the message to reply to has been deleted."""
        if self._throwaways == THROWAWAYS_PER_CALL:
            wait_s = self._throwaways * self._send_interval_s
            raise _Stopped("partial", "more messages of the bot remain to be read", wait_s)
        self._throwaways += 1
        posted: Json | Failure = await post_throwaway(self._api, self._search.to.chat, **params)
        if isinstance(posted, Failure):
            if posted.says("message to be replied not found"):
                return None
            raise _stopped_by(posted)
        self._litter.append(posted["message_id"])
        self._settle(posted["message_id"])
        return posted

    def _settle(self, message_id: int) -> None:
        self._cursor.settled.add(message_id)
        self._top = max(self._top, message_id)

    def _looked(
        self, extent: Literal["done", "partial", "blind"], detail: str = "", wait_s: float = 0.0
    ) -> Looked:
        cursor = self._cursor
        if cursor.floor is not None:
            above = count(cursor.floor + 1)
            closed = takewhile(lambda each: not self._is_open(each), above)
            cursor.floor = floor = max(closed, default=cursor.floor)
            cursor.settled = {each for each in cursor.settled if each > floor}
        return Looked(
            extent,
            copies=tuple(map(str, sorted(self._copies))),
            litter=tuple(map(str, sorted(self._litter))),
            cursor=msgspec.json.encode(cursor, order="deterministic").decode(),
            wait_s=wait_s,
            detail=detail,
        )
