"""How far the account has been read: the adapter's cursor."""

import time
from datetime import datetime

import msgspec
from msgspec import Struct

from postgate.adapters.platforms.discord.payloads import EPOCH_S, FORUMS, Guild, Ready, id_at
from postgate.adapters.platforms.shared.calls import parse

MAX_BACKFILL_S = 24 * 3600
# A bot cannot list its direct chats, so the latest ones travel in the cursor.
MAX_DIRECT_CHATS = 200
# Messages of different channels do not arrive in the order of their ids.
OVERLAP = id_at(EPOCH_S + 10)


class Position(Struct, omit_defaults=True):
    session: str = ""
    resume_url: str = ""
    intents: int = 0  # a session keeps those that it began with
    seq: int = 0

    newest: int = 0  # the highest message id that a session has delivered
    gap: int = 0  # messages after this id may have come while there was no session
    awaited: int = 0  # servers that this session has yet to describe
    owed: dict[str, int] = {}  # channel: the id after which its history is still to be read
    direct: list[str] = []

    @classmethod
    def of(cls, cursor: str | None) -> "Position":
        return parse(cursor or "", cls) or cls()

    @property
    def cursor(self) -> str:
        return msgspec.json.encode(self).decode()

    def begin(self, ready: Ready) -> None:
        """A new session replays nothing."""
        self.session, self.resume_url = ready.session_id, ready.resume_gateway_url
        if not self.newest:
            self.newest = self.gap = id_at(time.time())
        elif not self.awaited:
            self.gap = self.newest - OVERLAP
        self.awaited = len(ready.guilds)
        for channel in self.direct:
            self.owed.setdefault(channel, self._horizon())

    def survey(self, guild: Guild) -> None:
        self.awaited = max(0, self.awaited - 1)
        joined_s = datetime.fromisoformat(guild.joined_at).timestamp() if guild.joined_at else 0
        after = max(self._horizon(), id_at(joined_s))
        for channel in (*guild.channels, *guild.threads):
            if channel.type not in FORUMS and int(channel.last_message_id or 0) > after:
                self.owed.setdefault(channel.id, after)

    def remember_direct(self, channel: str) -> None:
        if channel in self.direct:
            self.direct.remove(channel)
        self.direct.append(channel)
        del self.direct[:-MAX_DIRECT_CHATS]

    def _horizon(self) -> int:
        return max(self.gap, id_at(time.time() - MAX_BACKFILL_S))
