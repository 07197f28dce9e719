"""Receiving. A webhook names a message, which is then fetched; history fills in missed ones."""

import hmac
import re
import time
from collections.abc import AsyncIterator
from datetime import datetime
from email.message import EmailMessage
from typing import TypeVar

from msgspec import Struct

from postgate.adapters.platforms.shared.calls import Failed, parse
from postgate.adapters.platforms.shared.commands import as_command
from postgate.adapters.platforms.shared.webhooks import FORGED, MALFORMED, matches, readable
from postgate.adapters.platforms.webex.api import Api, Bot, Posted, Query
from postgate.domain.inbound import FileRef, Message, Sender
from postgate.domain.platform import Inbox, Webhook, WebhookReply

T = TypeVar("T")

# For clocks that differ, and for lists that lag behind.
OVERLAP_S = 120


class _Data(Struct, rename="camel"):
    id: str
    person_id: str = ""


class _Notice(Struct):
    resource: str
    event: str
    data: _Data


class _Room(Struct, rename="camel"):
    id: str
    type: str
    last_activity: datetime


class Intake:
    def __init__(self, api: Api, bot: Bot) -> None:
        self._api = api
        self._bot = bot
        # A mention is plain text: the whole name, or as much of it as the person kept.
        names = filter(None, (bot.display_name, bot.nick_name, bot.display_name.partition(" ")[0]))
        self._mention = re.compile(rf"^(?:{'|'.join(map(re.escape, names))})(?!\w)[\s,:]*")

    async def receive(self, request: Webhook, secret: str, inbox: Inbox) -> WebhookReply:
        signature = hmac.new(secret.encode(), request.body, "sha1").hexdigest()
        if not matches(request.headers.get("x-spark-signature", ""), signature):
            return FORGED
        if (notice := parse(request.body, _Notice)) is None:
            return MALFORMED
        is_news = (notice.resource, notice.event) == ("messages", "created")
        if is_news and notice.data.person_id != self._bot.id:
            try:
                url = self._api.url("messages", notice.data.id)
                message = await self._message(await self._api.call("GET", url, Posted))
            except Failed as failed:  # for good if it has been deleted meanwhile
                return WebhookReply(200 if failed.for_good else 503)
            await inbox.store([message])
        return WebhookReply(200)

    async def catch_up(self, inbox: Inbox) -> None:
        """The cursor is the time up to which history has been read. It starts at the present."""
        now = time.time()
        since = float(inbox.cursor or now)
        async for room in self._listed("rooms", {"sortBy": "lastactivity"}, _Room):
            if room.last_activity.timestamp() < since:
                break
            for posted in reversed(await self._said_since(room, since)):
                await inbox.store([await self._message(posted)])
        await inbox.store([], repr(max(since, now - OVERLAP_S)))

    async def _said_since(self, room: _Room, since: float) -> list[Posted]:
        query = {"roomId": room.id} | ({} if room.type == "direct" else {"mentionedPeople": "me"})
        said = []
        try:
            async for posted in self._listed("messages", query, Posted):
                if posted.created.timestamp() < since:
                    break
                if posted.person_id != self._bot.id:
                    said.append(posted)
        except Failed as failed:
            if not failed.for_good:  # as when the bot has just been removed from the room
                raise
        return said

    async def _listed(self, resource: str, query: Query | None, shape: type[T]) -> AsyncIterator[T]:
        while query:
            items, query, _ = await self._api.page(resource, query)
            for item in readable(items, shape):
                yield item

    async def _message(self, posted: Posted) -> Message:
        direct = posted.room_type == "direct"
        mentioned = self._bot.id in posted.mentioned_people
        text = self._mention.sub("", posted.text) if mentioned else posted.text
        files = tuple([await self._file(url, posted.is_voice_clip) for url in posted.files])
        is_bot = posted.person_email.endswith(("@webex.bot", "@sparkbot.io"))
        return Message(
            chat=posted.room_id,
            thread=posted.parent_id,
            id=posted.id,
            sender=Sender(posted.person_id, posted.person_email, is_bot),
            text=as_command(text) or text,
            direct=direct,
            addressed=direct or mentioned,
            unreadable="" if text or files else "I can read only text and files here.",
            files=files,
        )

    async def _file(self, url: str, voice: bool) -> FileRef:
        """Only the id is taken from the address, so that the token stays with `api_base`."""
        file_id = url.rpartition("/")[2]
        described = EmailMessage()
        try:
            response, _ = await self._api.send("HEAD", self._api.url("contents", file_id))
        except Failed:  # as during a scan for malware: the message must not wait for a name
            return FileRef(file_id, "file", "application/octet-stream", voice=voice)
        described["content-disposition"] = response.headers.get("content-disposition", "")
        media_type = response.headers.get("content-type", "application/octet-stream")
        name = described.get_filename("file")
        return FileRef(file_id, name, media_type.partition(";")[0], voice=voice)
