"""Storing Feishu's events, which are the same on the long connection and on the webhook."""

import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Generic, TypeVar

import anyio
from msgspec import Struct, field

from postgate.adapters.platforms.feishu import history
from postgate.adapters.platforms.feishu.api import Api
from postgate.adapters.platforms.feishu.messages import Author, Body, Bot, Item, Mention, to_message
from postgate.adapters.platforms.shared.calls import Failed, parse
from postgate.domain.inbound import Message, Press, Sender
from postgate.domain.platform import Inbox

log = logging.getLogger(__name__)
T = TypeVar("T")

# An event must be acknowledged within 3 s, so a message goes on without a quote that is slow.
QUOTE_TIMEOUT_S = 1.5


class Header(Struct):
    event_id: str = ""
    event_type: str = ""
    create_time: str = ""
    token: str = ""


class Envelope(Struct):
    header: Header = field(default_factory=Header)
    # Of the request that verifies a webhook's address.
    type: str = ""
    token: str = ""
    challenge: str = ""


class _Event(Struct, Generic[T]):
    event: T


class _Ids(Struct):
    open_id: str


class _Mention(Struct):
    key: str
    id: _Ids
    name: str = ""


class _Sender(Struct):
    sender_id: _Ids
    sender_type: str


class _Message(Struct):
    message_id: str
    chat_id: str
    chat_type: str
    message_type: str
    content: str
    root_id: str | None = None
    parent_id: str | None = None
    thread_id: str | None = None
    mentions: list[_Mention] | None = None


class _Received(Struct):
    sender: _Sender
    message: _Message

    def item(self) -> Item:
        message = self.message
        return Item(
            message.message_id,
            message.chat_id,
            message.message_type,
            root_id=message.root_id or "",
            parent_id=message.parent_id or "",
            thread_id=message.thread_id or "",
            sender=Author(self.sender.sender_id.open_id, self.sender.sender_type),
            body=Body(message.content),
            mentions=[Mention(m.key, m.id.open_id, m.name) for m in message.mentions or ()],
        )


class _Value(Struct):
    data: str
    thread: str


class _Action(Struct):
    value: _Value


class _Context(Struct):
    open_chat_id: str
    open_message_id: str


class _Pressed(Struct):
    operator: _Ids
    action: _Action
    context: _Context

    def press(self, id: str) -> Press:
        return Press(
            chat=self.context.open_chat_id,
            thread=self.action.value.thread,
            id=id,
            sender=Sender(self.operator.open_id),
            message_id=self.context.open_message_id,
            data=self.action.value.data,
        )


class Events:
    def __init__(self, api: Api, bot: Bot) -> None:
        self._api = api
        self.bot = bot
        # For each chat, set when its latest message has been handed to the inbox.
        self._handed_over: dict[str, anyio.Event] = {}

    async def store(
        self, payload: bytes, inbox: Inbox, cursor: Callable[[Message], str | None] | None = None
    ) -> None:
        """An event that cannot be read is dropped: it would be no better when it came again."""
        header = (parse(payload, Envelope) or Envelope()).header
        if header.event_type == "im.message.receive_v1":
            if received := parse(payload, _Event[_Received]):
                direct = received.event.message.chat_type == "p2p"
                if message := await self.read(received.event.item(), direct=direct):
                    await inbox.store([message], cursor(message) if cursor else None)
            else:
                log.warning("skipping a message event that cannot be read")
        elif header.event_type == "card.action.trigger" and (
            pressed := parse(payload, _Event[_Pressed])
        ):
            await inbox.store([pressed.event.press(header.event_id)])

    async def read(self, item: Item, *, direct: bool) -> Message | None:
        """Concurrent calls for one chat return in the order in which they were made."""
        before = self._handed_over.get(item.chat_id)
        done = self._handed_over[item.chat_id] = anyio.Event()
        try:
            quoted = await self._quoted(item)
            if before:
                await before.wait()
            return to_message(item, self.bot, direct=direct, quoted=quoted)
        finally:
            done.set()
            if self._handed_over.get(item.chat_id) is done:
                del self._handed_over[item.chat_id]

    async def _quoted(self, item: Item) -> Item | None:
        if item.quoted_id and not item.is_from(self.bot):
            with suppress(Failed), anyio.move_on_after(QUOTE_TIMEOUT_S):
                quoted = await history.get(self._api, item.quoted_id)
                return None if quoted.deleted else quoted
        return None
