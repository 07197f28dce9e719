"""Reading what was written while no connection was open.

Feishu sends an unacknowledged event again, but after pauses of up to six hours. It cannot list a
bot's direct chats, so the cursor names the chats that were active last.
"""

import logging
import time

import msgspec
from msgspec import Struct

from postgate.adapters.platforms.feishu import history
from postgate.adapters.platforms.feishu.api import Api
from postgate.adapters.platforms.feishu.events import Events
from postgate.adapters.platforms.shared.calls import Failed, parse
from postgate.domain.inbound import Message
from postgate.domain.platform import Inbox

log = logging.getLogger(__name__)

MAX_CHATS = 50
PAGES_PER_CHAT = 4
CLOCK_SKEW_S = 60
MAX_AGE_S = 24 * 3600


class _Chat(Struct, array_like=True):
    direct: bool
    known_since: float


class Position(Struct):
    heard_at: float = 0.0
    chats: dict[str, _Chat] = {}  # the most recently active last

    @classmethod
    def of(cls, inbox: Inbox) -> "Position":
        return parse(inbox.cursor or "", cls) or cls()

    def after(self, message: Message) -> str | None:
        """The cursor to store with this message, if it needs one."""
        known = self.chats.pop(message.chat, None)
        self.chats[message.chat] = known or _Chat(message.direct, time.time())
        if len(self.chats) > MAX_CHATS:
            del self.chats[next(iter(self.chats))]
        return None if known else self.cursor()

    def cursor(self) -> str:
        return msgspec.json.encode(self).decode()


async def catch_up(api: Api, events: Events, position: Position, inbox: Inbox) -> None:
    for id, chat in reversed(position.chats.items()):
        since = max(position.heard_at, chat.known_since, time.time() - MAX_AGE_S) - CLOCK_SKEW_S
        try:
            await _read_chat(api, events, inbox, id, since, direct=chat.direct)
        except Failed as failed:
            if not failed.for_good:
                log.warning("leaving missed messages to Feishu's redelivery: %s", failed)
                return


async def _read_chat(
    api: Api, events: Events, inbox: Inbox, chat: str, since: float, *, direct: bool
) -> None:
    token = ""
    for _ in range(PAGES_PER_CHAT):
        page = await history.page(api, chat, token, since=since)
        read = [await events.read(item, direct=direct) for item in page.items or ()]
        if messages := [message for message in read if message]:
            await inbox.store(messages)
        if not (token := page.following):
            return
