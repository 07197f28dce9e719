"""An adapter facing its harness, with as much of a gateway around it as a test needs."""

import asyncio
import inspect
import logging
import secrets
import socket
import time
import traceback
import unicodedata
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any, TypeVar

import anyio
import msgspec
from aiohttp import web

from postgate.domain.content import Content, File
from postgate.domain.errors import Unreachable
from postgate.domain.inbound import Inbound, Message
from postgate.domain.outcomes import Accepted, Outcome
from postgate.domain.platform import CanEdit, Destination, Sighting, Upload, Webhook
from postgate.testing.conformance.harness import Attachment, Chat, Harness

T = TypeVar("T")
Item = TypeVar("Item", bound=Inbound)


def new_key() -> str:
    return secrets.token_hex(12)


def as_read(text: str) -> str:
    """Without what a reader would not notice: invisible guards, look-alikes and spacing."""
    letters = unicodedata.normalize("NFKC", text)
    return " ".join("".join(c for c in letters if unicodedata.category(c) != "Cf").split())


def upload_of(file: Attachment) -> Upload:
    async def chunks() -> AsyncIterator[bytes]:
        for start in range(0, len(file.data), 50_000):
            yield file.data[start : start + 50_000]

    return Upload(File(new_key(), file.name, file.media_type, len(file.data)), chunks)


class StoreFailed(Exception):
    """The database is down."""


class RecordingInbox:
    def __init__(self) -> None:
        self.cursor: str | None = None
        self.items: list[Inbound] = []  # redeliveries too
        self.dropped: list[Inbound] = []
        self.drops_next_message = False
        self.times_heard = 0

    async def store(self, items: Sequence[Inbound], cursor: str | None = None) -> None:
        if self.drops_next_message and any(isinstance(item, Message) for item in items):
            self.drops_next_message = False
            self.dropped += items
            await anyio.sleep(0.05)  # time for an early acknowledgement to leave
            raise StoreFailed
        self.items += items
        self.cursor = cursor or self.cursor

    def heard(self, within_s: float) -> None:
        self.times_heard += 1

    async def insist(self, read: Callable[[], Awaitable[T]]) -> T:
        try:
            return await read()
        except Unreachable as error:
            await anyio.sleep(error.wait_s)
        return await read()

    @property
    def messages(self) -> list[Message]:
        """As the gateway keeps them: once each."""
        kept: dict[tuple[str, str], Message] = {}
        for item in self.items:
            if isinstance(item, Message):
                kept.setdefault((item.chat, item.id), item)
        return list(kept.values())


class Stage:
    """`adapter` is listening. Whatever `told` collects is searched for secrets at the end."""

    adapter: Any

    def __init__(self, harness: Harness, stack: AsyncExitStack, patience_s: float) -> None:
        self.harness = harness
        self.inbox = RecordingInbox()
        self.webhooks: list[Webhook] = []
        self.told: list[str] = []
        self._stack = stack
        self._patience_s = patience_s
        self._posted: list[tuple[str, str]] = []
        self._listening: asyncio.Task[None] | None = None

    def build(self, **settings: Any) -> Any:
        """Another adapter for the same account, as another process would have."""
        kind = self.harness.adapter
        adapter = kind(kind.Settings(**self.harness.settings() | settings))
        self._stack.push_async_callback(adapter.aclose)
        return adapter

    @property
    def rewrites(self) -> bool:
        """Whether any message can be edited, and not only a preview."""
        return not self.adapter.abilities.edits_previews_only and isinstance(self.adapter, CanEdit)

    async def replica(self) -> Any:
        adapter = self.build()
        await adapter.identify()
        return adapter

    async def start(self) -> None:
        """Listen with a new adapter."""
        self.adapter = await self.replica()
        heard = self.inbox.times_heard
        self._listening = asyncio.create_task(self._supervise())
        await self.until(lambda: self.inbox.times_heard > heard, "`listen` to report `heard`")

    async def stop(self) -> None:
        if listening := self._listening:
            self._listening = None
            listening.cancel()
            await asyncio.wait([listening])

    async def _supervise(self) -> None:
        while True:
            try:
                await self.adapter.listen(self.inbox)
            except Exception as error:
                self.note(error)
            await anyio.sleep(0.05)

    async def serve_webhook(self, request: web.BaseRequest) -> web.Response:
        headers = {name.lower(): value for name, value in request.headers.items()}
        query = request.rel_url.raw_query_string
        webhook = Webhook(headers, await request.content.read(), request.method, query)
        self.webhooks.append(webhook)
        # Some platforms verify the address while `listen` is registering it.
        if self._listening is None:
            return web.Response(status=503)
        try:
            reply = await self.adapter.receive(webhook, self.inbox)
        except StoreFailed:
            return web.Response(status=503)
        headers = {"content-type": reply.media_type}
        return web.Response(status=reply.status, body=reply.body, headers=headers)

    def note(self, told: T) -> T:
        if isinstance(told, BaseException):
            self.told.append("".join(traceback.format_exception(told)))
        else:
            self.told.append(repr(told))
        return told

    async def soon(self, probe: Callable[[], Any], within_s: float = 0.5) -> Any:
        """The first true value of `probe`, which may be async, or its last."""
        deadline = time.monotonic() + within_s
        while True:
            value = probe()
            value = await value if inspect.isawaitable(value) else value
            if value or time.monotonic() > deadline:
                return value
            await anyio.sleep(0.01)

    async def until(self, probe: Callable[[], Any], what: str) -> Any:
        value = await self.soon(probe, self._patience_s)
        assert value, f"gave up waiting for {what}; last told: {self.told[-2:]}"
        return value

    async def gets(self, kind: type[Item], test: Callable[[Item], object], what: str) -> Item:
        def matching() -> list[Item]:
            return [item for item in self.inbox.items if isinstance(item, kind) and test(item)]

        found: list[Item] = await self.until(matching, what)
        return found[0]

    async def hears(self, text: str) -> Message:
        return await self.gets(Message, lambda message: text in message.text, repr(text))

    async def open(self, chat: Chat) -> Destination:
        """The person writes, as many platforms require before the bot may."""
        greeting = f"hello {new_key()}"
        await self.harness.say(chat, greeting)
        message = await self.hears(greeting)
        return Destination(message.chat, message.thread, context=message.context)

    def chat(self, number: int = 1) -> Chat:
        return Chat(number, "group" if "direct" in self.harness.lacks else "direct")

    def group(self, number: int = 1) -> Chat:
        return Chat(number, "direct" if "group" in self.harness.lacks else "group")

    async def call(self, call: Awaitable[Outcome]) -> Outcome:
        return self.note(await call)

    async def create(self, to: Destination, content: Content | Attachment, key: str) -> Outcome:
        if isinstance(content, Attachment):
            return await self.call(self.adapter.create_file(to, upload_of(content), key))
        return await self.call(self.adapter.create(to, content, key))

    async def post(self, to: Destination, content: Content | Attachment) -> str:
        outcome = await self.create(to, content, new_key())
        assert isinstance(outcome, Accepted), outcome
        assert outcome.message_id
        self._posted.append((to.chat, outcome.message_id))
        return outcome.message_id

    async def edit(self, to: Destination, message_id: str, content: Content) -> None:
        outcome = await self.call(self.adapter.edit(to, message_id, content, new_key()))
        assert isinstance(outcome, Accepted), outcome

    async def shows(self, chat: Chat, *texts: str) -> None:
        """Waits, since some platforms accept a message before they show it."""
        wanted = [as_read(text) for text in texts]
        seen: list[str] = []

        async def as_wanted() -> bool:
            seen[:] = map(as_read, await self.harness.texts(chat))
            return seen == wanted

        await self.soon(as_wanted, self._patience_s)
        assert seen == wanted

    def sightings(self) -> list[Sighting]:
        received = [(message.chat, message.id) for message in self.inbox.messages]
        return [Sighting(chat, each, True) for chat, each in received + self._posted]

    def assert_no_secret_was_told(self) -> None:
        stored = [
            msgspec.structs.replace(item, context="") if isinstance(item, Message) else item
            for item in self.inbox.items
        ]
        for secret in self.harness.secrets():
            leaks = [text for text in (*self.told, *map(repr, stored)) if secret in text]
            assert not leaks, "a secret is in a log, an error, an outcome or an inbound item"


class _LogInto(logging.Handler):
    def __init__(self, told: list[str]) -> None:
        super().__init__()
        self._told = told

    def emit(self, record: logging.LogRecord) -> None:
        self._told.append(self.format(record))


def _capture_logs(stage: Stage, stack: AsyncExitStack) -> None:
    handler = _LogInto(stage.told)
    for name in {"postgate", "httpx", stage.harness.adapter.__module__.partition(".")[0]}:
        logger = logging.getLogger(name)
        stack.callback(logger.setLevel, logger.level)
        stack.callback(logger.removeHandler, handler)
        logger.setLevel(logging.DEBUG)
        logger.addHandler(handler)


@asynccontextmanager
async def open_stage(kind: type[Harness], patience_s: float = 20.0) -> AsyncIterator[Stage]:
    async with AsyncExitStack() as stack:
        hook = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        harness = kind(f"http://127.0.0.1:{hook.getsockname()[1]}/hooks/test")
        stage = Stage(harness, stack, patience_s)
        server = web.Server(stage.serve_webhook, access_log=None)
        listener = await asyncio.get_running_loop().create_server(server, sock=hook)
        stack.push_async_callback(server.shutdown, 0.1)
        stack.callback(listener.close)
        await stack.enter_async_context(harness)
        _capture_logs(stage, stack)
        try:
            await stage.start()
            yield stage
        finally:
            await stage.stop()
        stage.assert_no_secret_was_told()
