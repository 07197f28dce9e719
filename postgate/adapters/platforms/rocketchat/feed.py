"""Messages and reactions. Rocket.Chat announces any change by sending the whole message again."""

import logging
import re
from collections.abc import AsyncIterator, Sequence
from typing import Any, NamedTuple

from msgspec import Struct

from postgate.adapters.platforms.rocketchat.api import (
    Api,
    ChatMessage,
    OneMessage,
    Room,
    Rooms,
    User,
    iso,
    unix_time,
)
from postgate.adapters.platforms.shared.addressing import at_name, reaction, spoken
from postgate.adapters.platforms.shared.calls import Failed
from postgate.adapters.platforms.shared.selfhosted import segment
from postgate.adapters.platforms.shared.webhooks import readable
from postgate.domain.inbound import FileRef, Inbound, Message, Press, Quote, Sender
from postgate.domain.text import storable

log = logging.getLogger(__name__)

# A client dates its own message, and may be a minute off.
FRESH_S = 120
ENCRYPTED = "I cannot read end-to-end encrypted messages."
_QUOTE_LINKS = re.compile(r"\A(?:\[ ?\]\(\S+\)\s*)+")


class Event(NamedTuple):
    message: ChatMessage
    room_type: str
    is_new: bool


class _Place(Struct, rename="camel"):
    room_participant: bool
    room_type: str


class _OneUser(Struct):
    user: User


class _OneRoom(Struct):
    room: Room


def event_in(arguments: list[Any]) -> Event | None:
    for message, place in readable([arguments[:2]], tuple[ChatMessage, _Place]):
        # The stream also carries the public channels that the bot has not joined.
        if place.room_participant:
            fresh = unix_time(message.updated_at) - unix_time(message.ts) < FRESH_S
            return Event(message, place.room_type, fresh and not message.edited_at)
    return None


class Feed:
    def __init__(self, api: Api, me: User) -> None:
        self._api = api
        self._me = me
        self._mention = at_name(me.username)

    async def missed(self, since: float) -> AsyncIterator[Sequence[Event]]:
        since -= 0.002  # the server compares whole milliseconds, and exclusively
        for room in (await self._api.get("rooms.get", Rooms, updatedSince=iso(since))).update:
            try:
                messages = await self._api.changed(room.id, since)
            except Failed as failed:
                if not failed.for_good:
                    raise
                log.warning("Room %s cannot be caught up on: %s", room.id, failed)
            else:
                yield [Event(each, room.t, unix_time(each.ts) >= since) for each in messages]

    def time_of(self, event: Event) -> float:
        return unix_time(event.message.updated_at)

    async def read(self, event: Event) -> Sequence[Inbound]:
        message = event.message
        if message.u.id == self._me.id:
            return await self._presses(message)
        if not event.is_new or message.t not in ("", "e2e"):
            return []
        text, named = spoken(_words(message), self._mention)
        direct = event.room_type == "d" and await self._is_for_two(message.rid)
        quote = self._quote(message)
        answers_us = bool(quote and quote.ours)
        found = await self._api.recall("users.info", _OneUser, userId=message.u.id)
        heard = Message(
            chat=message.rid,
            thread=message.tmid,
            id=message.id,
            sender=_sender(found.user if found else message.u, is_bot=bool(message.bot)),
            text=text,
            direct=direct,
            addressed=direct or named or answers_us or await self._is_ours(message.tmid),
            quote=quote,
            unreadable=ENCRYPTED if message.t else "",
            files=_files(message),
        )
        return [heard]

    async def _is_for_two(self, room: str) -> bool:
        found = await self._api.recall("rooms.info", _OneRoom, roomId=room)
        return not found or len(found.room.uids) <= 2

    async def _is_ours(self, id: str) -> bool:
        found = await self._api.recall("chat.getMessage", OneMessage, msgId=id) if id else None
        return found is not None and found.message.u.id == self._me.id

    def _quote(self, message: ChatMessage) -> Quote | None:
        for each in message.attachments or ():
            if each.message_link and each.text:
                author = each.author_name or ""
                ours = author in (self._me.username, self._me.name)
                return Quote(storable(each.text), storable(author), ours)
        return None

    async def _presses(self, message: ChatMessage) -> list[Press]:
        """Reactions name people by username, which can pass to someone else, so none is kept."""
        return [
            Press(
                chat=message.rid,
                thread=message.tmid,
                id=f"{message.id}:{found.user.id}:{name}",
                sender=_sender(found.user),
                message_id=message.id,
                data=emoji,
            )
            for name, reacted in (message.reactions or {}).items()
            if (emoji := reaction(name))
            for username in reacted.usernames
            if (found := await self._api.look_up("users.info", _OneUser, username=username))
        ]


def _sender(user: User, *, is_bot: bool = False) -> Sender:
    is_bot = is_bot or user.type in ("bot", "app") or "bot" in user.roles
    return Sender(user.id, storable(user.name or user.username), is_bot)


def _words(message: ChatMessage) -> str:
    if message.t:
        return ""
    captions = (each.description for each in message.attachments or () if each.description)
    return _QUOTE_LINKS.sub("", message.msg) or next(captions, "")


def _files(message: ChatMessage) -> tuple[FileRef, ...]:
    # An image's thumbnail is listed in `files` after it, under the same name or with a prefix.
    files = [message.file] if message.file else []
    names = {name for file in files for name in (file.name, f"thumb-{file.name}")}
    files += [file for file in message.files or () if file.name not in names]
    return tuple(
        FileRef(
            f"{segment(file.id)}/{segment(name := storable(file.name))}",
            name,
            file.type,
            file.size,
            voice=file.type.startswith("audio/"),
        )
        for file in files
    )
