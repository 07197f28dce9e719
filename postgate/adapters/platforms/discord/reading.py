"""Discord's messages and interactions as inbound items."""

import re
from typing import NamedTuple

from postgate.adapters.platforms.discord.api import CHANNEL, ROLES, Api
from postgate.adapters.platforms.discord.payloads import (
    DM,
    THREADS,
    Channel,
    ChatMessage,
    Interaction,
    Member,
    Role,
    User,
)
from postgate.adapters.platforms.discord.recent import Recent
from postgate.adapters.platforms.shared.calls import Failed
from postgate.domain.inbound import FileRef, Message, Press, Quote, Receipt, Sender
from postgate.domain.text import storable

LOOKUP_TIMEOUT_S = 10.0
VOICE_MESSAGE = 1 << 13
_WRITTEN = (0, 19)  # a message and a reply; the other types are notices, such as of a pin
_COMMAND, _COMPONENT = 2, 3
_MENTION = re.compile(r"<@[!&]?([0-9]+)>")
_ESCAPE = re.compile(r"\\([^\w\s]|_)")

_HIDDEN = "I can read a message here only if it mentions me."
_WORDLESS = "I can read text and files, but not stickers or polls."


class Place(NamedTuple):
    chat: str
    thread: str = ""
    direct: bool = False
    guild: str = ""


def place_of(channel: Channel, guild: str = "") -> Place:
    """To Discord a thread is a channel. Here it belongs to its parent, whose settings it shares."""
    guild = channel.guild_id or guild
    if channel.type in THREADS and channel.parent_id:
        return Place(channel.parent_id, channel.id, guild=guild)
    return Place(channel.id, direct=channel.type == DM, guild=guild)


class Reader:
    """Looks up what a message leaves out. A lookup that may work later raises Failed."""

    def __init__(self, api: Api, me: str) -> None:
        self._api = api
        self._me = me
        self.places: Recent[str, Place] = Recent()
        self._own_roles: Recent[str, str] = Recent()

    async def read(self, message: ChatMessage, may_read_content: bool) -> Message | Receipt | None:
        if message.type not in _WRITTEN:
            return None
        if message.author.id == self._me:
            return await self._receipt(message)
        place = await self._place(message)
        names = {self._me, await self._own_role(place.guild) if message.mention_roles else ""}
        quote = self._quote(message)
        mentioned = not names.isdisjoint(
            [*message.mention_roles, *(user.id for user in message.mentions)]
        )
        addressed = place.direct or mentioned or (quote is not None and quote.ours)
        text, files = _text(message, names), _files(message)
        unreadable = ""
        if not (message.content or files or message.message_snapshots):
            if not addressed:
                return None
            unreadable = _WORDLESS if place.direct or may_read_content else _HIDDEN
        return Message(
            chat=place.chat,
            thread=place.thread,
            id=message.id,
            sender=_sender(message.author, message.member, webhook=bool(message.webhook_id)),
            text=text,
            direct=place.direct,
            addressed=addressed,
            quote=quote,
            unreadable=unreadable,
            files=files,
        )

    async def _receipt(self, echo: ChatMessage) -> Receipt | None:
        if not isinstance(echo.nonce, str):
            return None
        place = await self._place(echo)
        return Receipt(chat=place.chat, message_id=echo.id, status="sent", key=storable(echo.nonce))

    async def _place(self, message: ChatMessage) -> Place:
        if place := self.places.get(message.channel_id):
            return place
        try:
            channel = await self._api.get(
                Channel, CHANNEL, message.channel_id, timeout_s=LOOKUP_TIMEOUT_S
            )
        except Failed as failed:
            if not failed.for_good:
                raise
            return Place(message.channel_id)
        place = self.places[channel.id] = place_of(channel)
        return place

    async def _own_role(self, guild: str) -> str:
        """A bot has a role of its own name, which people often mention in its place."""
        if guild and guild not in self._own_roles:
            try:
                roles = await self._api.get(list[Role], ROLES, guild, timeout_s=LOOKUP_TIMEOUT_S)
            except Failed as failed:
                if not failed.for_good:
                    raise
                return ""
            ours = (role.id for role in roles if role.tags and role.tags.bot_id == self._me)
            self._own_roles[guild] = next(ours, "")
        return self._own_roles.get(guild, "")

    def _quote(self, message: ChatMessage) -> Quote | None:
        if earlier := message.referenced_message:
            ours = earlier.author.id == self._me
            text = _ESCAPE.sub(r"\1", earlier.content) if ours else earlier.content
            return Quote(storable(text), _sender(earlier.author).name, ours)
        if message.message_snapshots:
            return Quote(storable(message.message_snapshots[0].message.content))
        return None


def read_interaction(interaction: Interaction) -> Message | Press | None:
    member = interaction.member
    user = member.user if member else interaction.user
    if user is None:
        return None
    chat, thread, direct, _ = place_of(interaction.channel)
    sender, data = _sender(user, member), interaction.data
    if interaction.type == _COMMAND:
        text = " ".join([f"/{data.name}", *(str(option.value) for option in data.options)])
        return Message(
            chat=chat,
            thread=thread,
            id=interaction.id,
            sender=sender,
            text=storable(text),
            direct=direct,
        )
    if interaction.type == _COMPONENT and interaction.message:
        return Press(
            chat=chat,
            thread=thread,
            id=interaction.id,
            sender=sender,
            message_id=interaction.message.id,
            data=storable(data.custom_id),
        )
    return None


def _sender(user: User, member: Member | None = None, *, webhook: bool = False) -> Sender:
    name = (member.nick if member else None) or user.global_name or user.username
    return Sender(user.id, storable(name), user.bot or webhook)


def _text(message: ChatMessage, own_ids: set[str]) -> str:
    text = message.content.strip()
    if (leading := _MENTION.match(text)) and leading[1] in own_ids:
        text = text[leading.end() :].lstrip()
    names = {user.id: f"@{_sender(user).name}" for user in message.mentions}
    return storable(_MENTION.sub(lambda mention: names.get(mention[1], mention[0]), text))


def _files(message: ChatMessage) -> tuple[FileRef, ...]:
    """An attachment's address is signed and expires, so a reference names the message instead."""
    return tuple(
        FileRef(
            f"{message.channel_id}/{message.id}/{file.id}",
            storable(file.name),
            storable(file.content_type or "application/octet-stream").partition(";")[0],
            file.size,
            voice=bool(message.flags & VOICE_MESSAGE),
        )
        for file in message.files
    )
