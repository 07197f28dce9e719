"""Turns one room's events into messages and presses."""

import logging
from collections import Counter
from collections.abc import Awaitable, Callable
from typing import TypeVar

from postgate.adapters.platforms.matrix import wording
from postgate.adapters.platforms.matrix.api import Api
from postgate.adapters.platforms.matrix.events import (
    ENCRYPTED,
    FILE_TYPES,
    MEMBER,
    MESSAGE,
    REACTION,
    STICKER,
    Chunk,
    Event,
    EventContent,
    fetch_event,
    latest_in_thread,
    well_formed,
)
from postgate.adapters.platforms.shared.calls import Failed
from postgate.domain.inbound import FileRef, Inbound, Message, Press, Quote, Sender

log = logging.getLogger(__name__)
T = TypeVar("T")

TEXT_TYPES = ("m.text", "m.notice", "m.emote")
CANNOT_DECRYPT = (
    "I cannot read encrypted messages. Please invite me to a room that has encryption turned off."
)
CANNOT_READ = "I can read text, pictures, files and recordings, but not this."
# After this many failures a message goes on without the event that it refers to.
LOOKUP_TRIES = 4


class Room:
    def __init__(self, api: Api, me: str, room_id: str) -> None:
        self._api = api
        self._me = me
        self._id = room_id
        self._names: dict[str, str] = {}  # of the joined and the invited; empty until needed
        self._first_encrypted: dict[str, str] = {}
        self._failed_lookups: Counter[object] = Counter()

    def forget_members(self) -> None:
        self._names.clear()

    async def read(self, event: Event) -> Inbound | None:
        if event.type == MEMBER and self._names:
            self._note_member(event)
        if event.sender == self._me or event.state_key is not None or not event.event_id:
            return None
        if event.is_edit or event.is_redacted:
            return None
        if event.relation.rel_type == "m.annotation":
            return await self._press(event) if event.type == REACTION else None
        if event.type in (ENCRYPTED, STICKER) or (event.type == MESSAGE and event.content.msgtype):
            return await self._message(event)
        return None

    async def _message(self, event: Event) -> Message:
        names = await self._members()
        direct = len(names) <= 2
        text, to_us = wording.said(event, self._me, names.get(self._me, ""))
        files = _files(event.content)
        unreadable = "" if files or event.content.msgtype in TEXT_TYPES else CANNOT_READ
        if event.type == ENCRYPTED:
            unreadable = CANNOT_DECRYPT
            # Its mentions are hidden too, so in a group each person is told the first time.
            to_us = self._first_encrypted.setdefault(event.sender, event.event_id) == event.event_id
        quoted = await self._look_up(fetch_event, event.replies_to)
        to_us = to_us or (quoted is not None and quoted.sender == self._me)
        return Message(
            chat=self._id,
            thread=event.thread,
            id=event.event_id,
            sender=self._sender(event),
            text=text,
            direct=direct,
            addressed=direct or to_us or await self._talks_in(event.thread),
            quote=self._quote(quoted) if quoted else None,
            unreadable=unreadable,
            files=files,
        )

    async def _press(self, event: Event) -> Press | None:
        target = await self._look_up(fetch_event, event.relation.event_id)
        if target and target.is_edit:
            target = await self._look_up(fetch_event, target.relation.event_id)
        if target is None or target.sender != self._me:
            return None
        await self._members()
        return Press(
            chat=self._id,
            thread=target.thread,
            id=event.event_id,
            sender=self._sender(event),
            message_id=target.event_id,
            data=wording.plain_emoji(event.relation.key),
        )

    def _sender(self, event: Event) -> Sender:
        # Another postgate writes m.text, but with a key.
        is_bot = event.content.msgtype == "m.notice" or bool(event.content.key)
        return Sender(event.sender, self._names.get(event.sender, ""), is_bot)

    def _quote(self, event: Event) -> Quote | None:
        text = "" if event.is_redacted else wording.current_text(event)
        author = self._names.get(event.sender) or event.sender
        return Quote(text, author, event.sender == self._me) if text else None

    async def _talks_in(self, thread: str) -> bool:
        # Not `current_user_participated`: Synapse goes on serving a cached "no" after we reply.
        replies = await self._look_up(latest_in_thread, thread) or []
        if any(reply.sender == self._me for reply in replies):
            return True
        root = await self._look_up(fetch_event, thread)
        return root is not None and root.sender == self._me

    async def _look_up(
        self, fetch: Callable[[Api, str, str], Awaitable[T]], event_id: str
    ) -> T | None:
        if not event_id.startswith("$") or len(event_id) > 255:
            return None
        lookup = (fetch, event_id)
        try:
            found = await fetch(self._api, self._id, event_id)
        except Failed as failed:
            if not failed.for_good:
                self._failed_lookups[lookup] += 1
                if self._failed_lookups[lookup] < LOOKUP_TRIES:
                    raise
            log.info("cannot read event %r in %s: %s", event_id, self._id, failed)
            return None
        del self._failed_lookups[lookup]
        return found

    async def _members(self) -> dict[str, str]:
        if not self._names:
            reply = await self._api.call(
                Chunk, "GET", "rooms", self._id, "members", params={"not_membership": "leave"}
            )
            for event in well_formed(reply.chunk):
                self._note_member(event)
        return self._names

    def _note_member(self, event: Event) -> None:
        if event.state_key is None:
            return
        if event.content.membership in ("join", "invite"):
            name = event.content.displayname
            self._names[event.state_key] = name if isinstance(name, str) else ""
        else:
            self._names.pop(event.state_key, None)


def _files(content: EventContent) -> tuple[FileRef, ...]:
    if content.msgtype not in FILE_TYPES or not content.url or not content.url.startswith("mxc://"):
        return ()
    info = content.info if isinstance(content.info, dict) else {}
    media_type, size = info.get("mimetype"), info.get("size")
    file = FileRef(
        ref=content.url,
        name=content.filename or content.body,
        media_type=media_type if isinstance(media_type, str) else "application/octet-stream",
        size=size if isinstance(size, int) and 0 <= size < 2**53 else None,
        voice=content.voice is not None,
    )
    return (file,)
