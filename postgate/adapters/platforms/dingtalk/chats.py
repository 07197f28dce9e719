"""How chats and messages are named, and the webhook by which a robot can answer for a while."""

import time
from typing import NamedTuple

from postgate.domain.outcomes import HANDLE

# A robot reaches a colleague by their user id, and a group by its conversation id.
USER = "user:"
# Someone from another organisation has no user id, and is reached by session webhook alone.
GUEST = "guest:"
# A send must arrive before the session ends, not merely leave before.
SESSION_MARGIN_S = 5


def user_of(chat: str) -> str | None:
    return chat.removeprefix(USER) if chat.startswith(USER) else None


class MessageId(NamedTuple):
    name: str  # the create's key, which is also a card's `outTrackId`
    recall_key: str = ""  # only DingTalk's reply to the create has it

    @classmethod
    def of(cls, message_id: str) -> "MessageId":
        return cls(*message_id.split(HANDLE, 1))

    def __str__(self) -> str:
        return HANDLE.join(filter(None, self))


class Session(NamedTuple):
    expires_ms: int
    url: str

    @classmethod
    def live(cls, context: str) -> "Session | None":
        expires_ms, _, url = context.partition(" ")
        if expires_ms.isdecimal() and int(expires_ms) / 1000 > time.time() + SESSION_MARGIN_S:
            return cls(int(expires_ms), url)
        return None

    def context(self) -> str:
        return f"{self.expires_ms} {self.url}" if self.url else ""
