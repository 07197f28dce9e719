"""Chats that postgate itself shows: the web chat, the terminal and JSON-RPC sessions.

Their clients read the log, so accepting a call is all there is to do. They still go through the
outbox, which gives them the same order, pauses and audit as any other platform.
"""

import math
from typing import ClassVar

import anyio

from postgate.domain.content import Content, TextLimit
from postgate.domain.outcomes import Accepted, Outcome
from postgate.domain.platform import Abilities, Destination, Identity, Inbox, Upload
from postgate.domain.policy import EVERYONE, ChannelSettings, Ids

SESSION_USER = "user"  # the sender of all that is written in a JSON-RPC session


class LocalSettings(ChannelSettings):
    allow: Ids = (EVERYONE,)  # the HTTP token, or the local account, is what lets a person in


class Local:
    Settings: ClassVar[type[ChannelSettings]] = LocalSettings
    abilities = Abilities(
        text=TextLimit(2**31, lambda content: len(content.text), spans=2**31),
        key_window_s=math.inf,
        quiet_s=0.0,
        preview_interval_s=0.05,
        choices="buttons",
        max_file_bytes=2**31,
    )

    def __init__(self, settings: LocalSettings) -> None:
        pass

    async def identify(self) -> Identity:
        return Identity("", "local chats")

    async def listen(self, inbox: Inbox) -> None:
        inbox.heard(math.inf)
        await anyio.sleep_forever()

    async def create(self, to: Destination, content: Content, key: str) -> Outcome:
        return Accepted(key)

    async def create_file(self, to: Destination, upload: Upload, key: str) -> Outcome:
        return Accepted(key)

    async def edit(self, to: Destination, message_id: str, content: Content, key: str) -> Outcome:
        return Accepted()

    async def delete(self, to: Destination, message_id: str, key: str) -> Outcome:
        return Accepted()

    async def aclose(self) -> None:
        pass
