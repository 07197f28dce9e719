"""Posts and reactions, from the WebSocket and from history."""

import logging
from collections.abc import AsyncIterator, Sequence
from typing import NamedTuple

from msgspec import Struct, field

from postgate.adapters.platforms.mattermost.api import Api, FileInfo, Post, User
from postgate.adapters.platforms.shared.addressing import at_name, reaction, spoken
from postgate.adapters.platforms.shared.calls import Failed, parse
from postgate.adapters.platforms.shared.selfhosted import segment
from postgate.domain.inbound import FileRef, Inbound, Message, Press, Sender
from postgate.domain.text import storable

log = logging.getLogger(__name__)

MAX_PAGES = 25
UNKNOWN_TYPE = "application/octet-stream"


class _Data(Struct):
    post: str = ""  # JSON within JSON, as `reaction` is
    reaction: str = ""
    channel_type: str = ""


class Frame(Struct):
    event: str
    data: _Data = field(default_factory=_Data)


class _Author(Struct):
    user_id: str


class Posted(NamedTuple):
    post: Post
    channel_type: str


class Reaction(Struct):
    user_id: str
    post_id: str
    emoji_name: str
    create_at: int


Event = Posted | Reaction


def event_in(data: str | bytes) -> Event | None:
    frame = parse(data, Frame)
    if frame and frame.event == "posted" and (post := parse(frame.data.post, Post)):
        return Posted(post, frame.data.channel_type)
    if frame and frame.event == "reaction_added":
        return parse(frame.data.reaction, Reaction)
    return None


class Feed:
    def __init__(self, api: Api, me: User) -> None:
        self._api = api
        self._me = me
        self._mention = at_name(me.username)

    async def missed(self, since: float) -> AsyncIterator[Sequence[Event]]:
        for channel in await self._api.channels():
            if channel.last_post_at >= int(since * 1000):
                posts = await self._history(channel.id, since)
                yield [Posted(post, channel.type) for post in reversed(posts)]

    async def _history(self, channel: str, since: float) -> list[Post]:
        # Not by `since=`, which returns at most 1,000 posts, and any 1,000.
        posts: dict[str, Post] = {}
        try:
            for number in range(MAX_PAGES):
                page, more = await self._api.page(channel, number, since)
                posts |= {post.id: post for post in page if post.create_at >= int(since * 1000)}
                if not more:
                    break
            else:
                log.warning("Channel %s: catching up on the last %d posts", channel, len(posts))
        except Failed as failed:
            if not failed.for_good:
                raise
            log.warning("Channel %s cannot be caught up on: %s", channel, failed)
        return list(posts.values())

    def time_of(self, event: Event) -> float:
        return (event.post if isinstance(event, Posted) else event).create_at / 1000

    async def read(self, event: Event) -> Sequence[Inbound]:
        if isinstance(event, Reaction):
            return await self._press(event)
        post = event.post
        if post.user_id == self._me.id or post.type.startswith("system_"):
            return []
        text, named = spoken(post.message, self._mention)
        direct = event.channel_type == "D"
        message = Message(
            chat=post.channel_id,
            thread=post.root_id,
            id=post.id,
            sender=await self._author(post),
            text=text,
            direct=direct,
            addressed=direct or named or await self._is_ours(post.root_id),
            files=_files(post),
        )
        return [message]

    async def _is_ours(self, post_id: str) -> bool:
        post = await self._api.recall(f"/posts/{segment(post_id)}", _Author) if post_id else None
        return post is not None and post.user_id == self._me.id

    async def _author(self, post: Post) -> Sender:
        # Anybody who has an incoming webhook's address posts under the id of its creator.
        if post.prop("from_webhook") == "true":
            return Sender(f"webhook:{post.user_id}", "webhook", is_bot=True)
        return await self._sender(post.user_id, is_bot=post.prop("from_bot") == "true")

    async def _sender(self, id: str, *, is_bot: bool = False) -> Sender:
        user = await self._api.recall(f"/users/{segment(id)}", User) or User(id, "")
        return Sender(id, user.username, is_bot or user.is_bot)

    async def _press(self, added: Reaction) -> list[Press]:
        if added.user_id == self._me.id or not (emoji := reaction(added.emoji_name)):
            return []
        post = await self._api.look_up(f"/posts/{segment(added.post_id)}", Post)
        if not post or post.user_id != self._me.id:
            return []
        press = Press(
            chat=post.channel_id,
            thread=post.root_id,
            id=f"{post.id}:{added.user_id}:{added.emoji_name}",
            sender=await self._sender(added.user_id),
            message_id=post.id,
            data=emoji,
        )
        return [press]


def _files(post: Post) -> tuple[FileRef, ...]:
    described = post.metadata.files if post.metadata else None
    return tuple(
        FileRef(file.id, storable(file.name), file.mime_type or UNKNOWN_TYPE, file.size)
        for file in described or map(FileInfo, post.file_ids or ())
    )
