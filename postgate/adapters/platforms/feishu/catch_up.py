"""Reading what was written while no connection was open.

Feishu sends an unacknowledged event again, but after pauses of up to six hours. It cannot list a
bot's direct chats, so the cursor names the chats and threads that were active last.
"""

import logging
import time
from collections.abc import AsyncIterator
from functools import partial

import msgspec
from msgspec import Struct

from postgate.adapters.platforms.feishu import history
from postgate.adapters.platforms.feishu.api import Api
from postgate.adapters.platforms.feishu.events import Events
from postgate.adapters.platforms.feishu.messages import Item
from postgate.adapters.platforms.shared.calls import Failed, parse
from postgate.domain.errors import Unreachable
from postgate.domain.inbound import Message
from postgate.domain.platform import Inbox

log = logging.getLogger(__name__)

MAX_CHATS = 50
CHAT_PATIENCE_S = 120.0
PAGES_PER_CHAT = 4
CLOCK_SKEW_S = 60
MAX_AGE_S = 24 * 3600


class _Chat(Struct, array_like=True):
    direct: bool
    known_since: float


class Position(Struct):
    heard_at: float = 0.0
    chats: dict[str, _Chat] = {}  # "CHAT" or "CHAT THREAD", the most recently active last

    @classmethod
    def of(cls, inbox: Inbox) -> "Position":
        return parse(inbox.cursor or "", cls) or cls()

    def after(self, message: Message) -> str | None:
        """The cursor to store with this message, if it needs one."""
        places = [message.chat, f"{message.chat} {message.thread}"][: 2 if message.thread else 1]
        known = all(place in self.chats for place in places)
        for place in places:
            self.chats[place] = self.chats.pop(place, _Chat(message.direct, time.time()))
        while len(self.chats) > MAX_CHATS:
            del self.chats[next(iter(self.chats))]
        return None if known else self.cursor()

    def cursor(self) -> str:
        return msgspec.json.encode(self).decode()


async def catch_up(api: Api, events: Events, position: Position, inbox: Inbox) -> None:
    async def read(place: str, chat: _Chat) -> list[Message]:
        inbox.heard(CHAT_PATIENCE_S)
        since = max(position.heard_at, chat.known_since, time.time() - MAX_AGE_S) - CLOCK_SKEW_S
        id, _, root = place.partition(" ")
        pages = _of_thread(api, root, since) if root else _of_chat(api, id, since)
        try:
            items = [item async for page in pages for item in page]
            messages = [await events.read(item, direct=chat.direct) for item in items]
        except Failed as failed:
            if not failed.for_good:
                raise Unreachable(str(failed), failed.wait_s) from None
            return []
        return [message for message in messages if message]

    try:
        for place, chat in reversed(position.chats.items()):
            if messages := await inbox.insist(partial(read, place, chat)):
                await inbox.store(messages)
    except Unreachable as error:
        log.warning("leaving missed messages to Feishu's redelivery: %s", error)


async def _of_chat(api: Api, chat: str, since: float) -> AsyncIterator[list[Item]]:
    token = ""
    for _ in range(PAGES_PER_CHAT):
        page = await history.page(api, chat, token, since=since)
        yield page.items or []
        if not (token := page.following):
            return


async def _of_thread(api: Api, root: str, since: float) -> AsyncIterator[list[Item]]:
    """A chat's history leaves replies out, and a thread's cannot be asked for by time."""
    thread, token = (await history.get(api, root)).thread_id, ""
    items: list[Item] = []
    for _ in range(PAGES_PER_CHAT if thread else 0):
        page = await history.page(api, thread, token)
        recent = [item for item in page.items or () if item.created_at >= since]
        items += recent
        if len(recent) < len(page.items or ()) or not (token := page.following):
            break
    yield items[::-1]
