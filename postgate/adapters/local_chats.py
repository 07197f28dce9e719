"""The person's side of a chat that postgate itself shows: writing into it, and reading it."""

from collections.abc import AsyncGenerator, Iterable, Sequence
from contextlib import aclosing
from dataclasses import dataclass
from typing import NamedTuple

import anyio

from postgate.adapters.platforms.local import Local
from postgate.domain import delivery
from postgate.domain import events as e
from postgate.domain.errors import Unreachable
from postgate.domain.inbound import FileRef, Inbound, Message, Press, Sender
from postgate.domain.post import Post
from postgate.gateway.gateway import Gateway
from postgate.outbox.channel import Channel
from postgate.store import feed, shown

COMMIT_TIMEOUT_S = 10.0
PAGE_ENTRIES = 60

_MAY_CHANGE_BUSY = (e.MessageReceived, e.RetryAsked, e.WaitingCancelled, e.TurnEnded)


def local_channels(gateway: Gateway, tenant: str | None) -> dict[str, Channel]:
    """Those of one tenant, or with None of all."""
    return {
        name: channel
        for name, channel in gateway.channels.items()
        if isinstance(channel.platform, Local) and tenant in (None, channel.settings.tenant)
    }


@dataclass
class Showing:
    """A post, and the revision of it that the outbox has shown."""

    post: Post
    position: int = 0  # of the event that first put it in the chat
    at: float = 0.0
    revision: int = 0
    source: Post | None = None  # the post when that revision was its newest
    _sending: Post | None = None

    @property
    def visible(self) -> bool:
        return self.source is not None and (self.post.visible or bool(self.post.retired))

    def apply(self, record: e.Record) -> bool:
        """Returns whether a reader would notice."""
        before, attempt = self._looks(), self.post.attempt
        post = self.post = delivery.evolve(self.post, record)
        match record.event:
            case e.AttemptStarted(action="create" | "edit"):
                self._sending = post
                if not self.position:
                    self.position, self.at = record.seq, record.at
            case e.AttemptEnded() if attempt and attempt.digest:
                if post.part(0).shown == attempt.digest:
                    self.revision, self.source = attempt.revision, self._sending
        if post.visible and post.converged:  # a revision that changes nothing needs no call
            self.revision, self.source = len(post.revisions), post
        return self._looks() != before

    def _looks(self) -> object:
        return self.visible and (self.revision, self.post.state)


# A record is a person's message, or the start of a new conversation.
Entry = e.Record | Showing


class Page(NamedTuple):
    entries: list[Entry]
    earlier: int | None  # the `before` that gives the page above, if there may be one


class Update(NamedTuple):
    entries: list[Entry]  # new or changed; a post that is not `visible` has been removed
    busy: bool  # a turn is running or waiting


class Transcript:
    """Folds records into entries. It holds only the posts that may still change."""

    def __init__(self) -> None:
        self.posts: dict[str, Showing] = {}

    def fold(self, records: Iterable[e.Record]) -> list[Entry]:
        """The entries that these records add or change."""
        changed: dict[object, Entry] = {}
        for record in records:
            event = record.event
            if isinstance(event, e.MessageReceived | e.ConversationBegun):
                changed[record.seq] = record
            elif isinstance(event, e.PostOpened):
                self.posts[event.post] = Showing(delivery.open_post(record, event))
            elif (showing := self.posts.get(event.subject or "")) and showing.apply(record):
                changed[event.subject] = showing
        return sorted(changed.values(), key=position_of)

    def strangers(self, records: Sequence[e.Record]) -> set[str]:
        """The posts that these records are about, but whose past is not held."""
        posts = {getattr(r.event, "post", None) for r in records} & _subjects(records)
        opened = _subjects(r for r in records if isinstance(r.event, e.PostOpened))
        return {post for post in posts - opened if post and post not in self.posts}

    def forget_settled(self) -> None:
        self.posts = {id: each for id, each in self.posts.items() if not each.post.settled_at}


def position_of(entry: Entry) -> int:
    return entry.position if isinstance(entry, Showing) else entry.seq


def _subjects(records: Iterable[e.Record]) -> set[str]:
    return {subject for record in records if (subject := record.event.subject)}


class LocalChat:
    """Raises Unreachable when the gateway cannot serve it now. Asking again is always safe."""

    def __init__(self, gateway: Gateway, channel: Channel, chat: str) -> None:
        if not channel.account:
            raise Unreachable("The gateway is still starting.")
        self.channel, self.ref = channel, channel.ref(chat)
        self._gateway, self._database = gateway, gateway.log.database

    async def say(self, id: str, sender: Sender, text: str, files: Sequence[FileRef] = ()) -> None:
        """A second message with the same `id` is ignored."""
        chat = self.ref.chat
        await self._store(Message(chat=chat, id=id, sender=sender, text=text, files=tuple(files)))

    async def press(self, id: str, sender: Sender, data: str) -> None:
        await self._store(Press(chat=self.ref.chat, id=id, sender=sender, message_id="", data=data))

    async def now(self) -> tuple[int, bool]:
        """The number of the newest event, and whether a turn is running or waiting."""
        return await self._gateway.log.change(
            self.ref, lambda chat: (chat.seq, bool(chat.head.threads))
        )

    async def page(self, before: int, upto: int) -> Page:
        """The last entries above position `before`, as they stood after event `upto`."""
        added = await shown.additions(self._database, self.ref.id, before, PAGE_ENTRIES)
        creates = [each for each in added if isinstance(each.event, e.AttemptStarted)]
        said = [each for each in added if not isinstance(each.event, e.AttemptStarted)]
        past = await shown.of_posts(self._database, self.ref.id, _subjects(creates), upto + 1)
        entries = await anyio.to_thread.run_sync(Transcript().fold, said + past)
        visible = [each for each in entries if not isinstance(each, Showing) or each.visible]
        return Page(visible, added[0].seq if len(added) == PAGE_ENTRIES else None)

    async def updates(self, after: int, busy: bool) -> AsyncGenerator[Update, None]:
        """What changes after the moment that `now` described, without end."""
        transcript = Transcript()
        async with aclosing(feed.follow(self._gateway.log, self.ref, after)) as batches:
            async for records in batches:
                if strangers := transcript.strangers(records):
                    place = (self._database, self.ref.id, strangers, records[0].seq)
                    transcript.fold(await shown.of_posts(*place))
                entries, was_busy = transcript.fold(records), busy
                transcript.forget_settled()
                if any(isinstance(record.event, _MAY_CHANGE_BUSY) for record in records):
                    _, busy = await self.now()
                if entries or busy != was_busy:
                    yield Update(entries, busy)

    async def _store(self, item: Inbound) -> None:
        if not self._gateway.stopping and (inbox := self._gateway.inboxes.get(self.channel.name)):
            with anyio.move_on_after(COMMIT_TIMEOUT_S):
                return await inbox.store([item])
        raise Unreachable("The gateway cannot take messages right now.")
