"""A message as Slack describes it, in an event or in a chat's history."""

import logging
import re
from typing import Annotated, Any, NamedTuple, TypeVar

import msgspec
from msgspec import Meta, Struct, field

from postgate.adapters.platforms.slack.api import Api
from postgate.adapters.platforms.slack.render import EVENT_TYPE

T = TypeVar("T")
log = logging.getLogger(__name__)

TS = re.compile(r"^[0-9]{1,12}\.[0-9]{1,6}$")
# A message's id and its time at once. As an id it stays a string.
Ts = Annotated[str, Meta(pattern=TS.pattern)]

PAGE_SIZE = 200


class Bot(Struct):
    """The reply to auth.test."""

    team_id: str
    user_id: str
    user: str
    team: str = ""
    bot_id: str | None = None


class SharedFile(Struct):
    id: str
    name: str | None = None
    mimetype: str | None = None
    size: int | None = None
    subtype: str | None = None
    mode: str | None = None


class Attachment(Struct):
    text: str | None = None
    author_id: str | None = None
    author_name: str | None = None
    is_msg_unfurl: bool = False  # a forwarded or linked message, and no web page


class Metadata(Struct):
    event_type: str = ""
    event_payload: Any = None


class Block(Struct):
    block_id: str = ""


class Profile(Struct):
    display_name: str | None = None
    real_name: str | None = None


class Posted(Struct):
    ts: Ts
    subtype: str | None = None
    channel: str = ""  # in events only
    thread_ts: str | None = None
    latest_reply: Ts | None = None
    user: str | None = None
    user_profile: Profile | None = None
    parent_user_id: str | None = None
    bot_id: str | None = None
    username: str | None = None
    text: str | None = None
    blocks: list[Block] | None = None
    files: list[SharedFile] | None = None
    attachments: list[Attachment] | None = None
    metadata: Metadata | None = None

    def is_from(self, bot: Bot) -> bool:
        return self.user == bot.user_id or (bool(self.bot_id) and self.bot_id == bot.bot_id)

    @property
    def thread(self) -> str:
        """Empty outside a thread. A message that has been replied to names itself in thread_ts."""
        return self.thread_ts if self.thread_ts and self.thread_ts != self.ts else ""

    @property
    def key(self) -> str:
        """The key of the create. A file's message has no metadata, so its block carries it."""
        match self.metadata:
            case Metadata(kind, {"key": str(key)}) if kind == EVENT_TYPE:
                return key
        return self.blocks[0].block_id if self.blocks else ""

    @property
    def own_id(self) -> str:
        """What `create` or `create_file` returned. An upload is never told its message's ts."""
        return self.files[0].id if self.files else self.ts


class _Paging(Struct):
    next_cursor: str = ""


class Paged(Struct, kw_only=True):
    response_metadata: _Paging = field(default_factory=_Paging)


class _History(Paged):
    messages: list[Any]


class Page(NamedTuple):
    messages: list[Posted]
    cursor: str  # empty on the last page


def read(raw: Any, shape: type[T]) -> T | None:
    try:
        return msgspec.convert(raw, shape)
    except msgspec.ValidationError as error:
        log.warning("Skipped something from Slack that could not be read: %s", error)
        return None


async def page_of(api: Api, chat: str, thread: str, cursor: str, oldest: str = "") -> Page:
    """A chat comes newest first. A thread comes oldest first, after its parent."""
    reply = await api.call(
        "conversations.replies" if thread else "conversations.history",
        _History,
        channel=chat,
        ts=thread,
        oldest=oldest,
        cursor=cursor,
        limit=PAGE_SIZE,
        include_all_metadata=True,
    )
    messages = [message for raw in reply.messages if (message := read(raw, Posted))]
    return Page(messages, reply.response_metadata.next_cursor)
