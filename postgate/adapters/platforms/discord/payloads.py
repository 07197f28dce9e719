"""The parts of Discord's objects that postgate reads."""

from pathlib import PurePosixPath
from typing import Annotated

from msgspec import Meta, Struct

Id = Annotated[str, Meta(pattern=r"^[0-9]{1,20}\Z")]
Bits = Annotated[str, Meta(pattern=r"^[0-9]{1,40}\Z")]

EPOCH_S = 1_420_070_400

# Channel types
DM = 1
THREADS = (10, 11, 12)
FORUMS = (15, 16)

# Application flags: the first for verified bots, the second for those in under 100 servers.
_MESSAGE_CONTENT_FLAGS = 1 << 18 | 1 << 19


def is_id(text: str) -> bool:
    return text.isascii() and text.isdecimal() and len(text) <= 20


def id_at(unix_s: float) -> int:
    """Ids begin with a time, so this one separates what was made before from what came after."""
    return max(0, int((unix_s - EPOCH_S) * 1000)) << 22


class User(Struct):
    id: Id
    username: str = ""
    global_name: str | None = None
    bot: bool = False


class Member(Struct):
    user: User | None = None
    nick: str | None = None
    roles: list[Id] = []


class RoleTags(Struct):
    bot_id: str = ""


class Role(Struct):
    id: Id
    permissions: Bits = "0"
    tags: RoleTags | None = None


class Overwrite(Struct):
    id: Id
    allow: Bits
    deny: Bits


class Channel(Struct):
    id: Id
    type: int
    guild_id: Id | None = None
    parent_id: Id | None = None
    last_message_id: Id | None = None
    permission_overwrites: list[Overwrite] = []


class Guild(Struct):
    id: Id
    name: str = ""
    permissions: Bits = "0"
    joined_at: str | None = None
    channels: list[Channel] = []
    threads: list[Channel] = []


class Application(Struct):
    id: Id
    flags: int = 0
    interactions_endpoint_url: str | None = None

    @property
    def may_read_content(self) -> bool:
        return bool(self.flags & _MESSAGE_CONTENT_FLAGS)


class Attachment(Struct):
    id: Id
    filename: str
    size: int
    url: str
    content_type: str | None = None
    title: str | None = None

    @property
    def name(self) -> str:
        """Discord strips a file's name to ASCII, and keeps the original stem as its title."""
        suffix = PurePosixPath(self.filename).suffix
        return self.title.removesuffix(suffix) + suffix if self.title else self.filename


class Component(Struct):
    custom_id: str | None = None
    components: list["Component"] = []


class Reference(Struct):
    message_id: str | None = None


class Forwarded(Struct):
    content: str = ""
    attachments: list[Attachment] = []


class Snapshot(Struct):
    message: Forwarded


class ChatMessage(Struct):
    id: Id
    channel_id: Id
    author: User
    type: int = 0
    content: str = ""
    flags: int = 0
    guild_id: Id | None = None
    member: Member | None = None
    webhook_id: str | None = None
    nonce: int | str | None = None
    edited_timestamp: str | None = None
    mentions: list[User] = []
    mention_roles: list[Id] = []
    attachments: list[Attachment] = []
    components: list[Component] = []
    message_reference: Reference | None = None
    referenced_message: "ChatMessage | None" = None
    message_snapshots: list[Snapshot] = []

    @property
    def files(self) -> list[Attachment]:
        forwarded = (file for each in self.message_snapshots for file in each.message.attachments)
        return [*self.attachments, *forwarded]


class Identified(Struct):
    """Any object, where only its id matters."""

    id: Id


class Option(Struct):
    value: str | float | bool = ""


class InteractionData(Struct):
    name: str = ""
    options: list[Option] = []
    custom_id: str = ""


class Interaction(Struct):
    id: Id
    application_id: Id
    type: int
    token: str
    channel: Channel
    data: InteractionData
    member: Member | None = None  # in a server
    user: User | None = None  # in a direct chat
    message: Identified | None = None


class Ready(Struct):
    session_id: str
    resume_gateway_url: str
    guilds: list[Identified]


class StartLimit(Struct):
    total: int
    remaining: int
    reset_after: float  # milliseconds


class GatewayInfo(Struct):
    url: str
    session_start_limit: StartLimit
