"""The Matrix adapter facing a real Synapse, behind a proxy that can fail."""

import asyncio
import uuid
from contextlib import AsyncExitStack, asynccontextmanager, suppress

import anyio

from postgate.adapters.platforms.matrix import Matrix
from postgate.domain.content import Content
from postgate.domain.errors import Unreachable
from postgate.domain.platform import Destination
from postgate.testing.conformance.proxy import Proxy
from tests.simulators.synapse import shared_synapse


def key():
    return uuid.uuid4().hex[:25]


def settings(**fields):
    required = {"platform": "matrix", "api_base": "http://127.0.0.1", "token": "token"}
    return Matrix.Settings(**required | fields)


def path_has(piece):
    return lambda request: piece in request.path


async def until(condition):
    with anyio.fail_after(60):
        for _ in range(6000):
            if condition():
                return
            await anyio.sleep(0.01)
    raise TimeoutError


class Inbox:
    def __init__(self):
        self.cursor = None
        self.items = {}
        self.times_heard = 0
        self.failures = []

    async def store(self, items, cursor=None):
        for item in items:
            self.items.setdefault(item.id, item)
        self.cursor = cursor or self.cursor

    def heard(self, within_s):
        self.times_heard += 1

    async def gets(self, event_id):
        await until(lambda: event_id in self.items)
        return self.items[event_id]

    @property
    def texts(self):
        return [item.text for item in self.items.values()]


class Stage:
    """Ada, a bot that allows her, and whatever else a test asks for."""

    def __init__(self, server, stack):
        self.server = server
        self.stack = stack
        self.account = server.register("Post Bot")
        self.me = self.account.user_id
        self.inbox = Inbox()

    async def open(self):
        self.proxy = await self.stack.enter_async_context(Proxy(self.server.url))
        self.ada = await self.person("Ada")
        self.by_hand = await self.person(self.account)
        self.bot = await self.adapter()
        return self

    async def person(self, who):
        return await self.stack.enter_async_context(self.server.person(who))

    async def adapter(self, **fields):
        usual = {"api_base": self.proxy.url, "token": self.account.token, "allow": [self.ada.id]}
        bot = Matrix(settings(**usual | fields))
        self.stack.push_async_callback(bot.aclose)
        await bot.identify()
        return bot

    async def room(self, *others, **options):
        room = await self.ada.create_room(self.me, *(other.id for other in others), **options)
        for member in (self.by_hand, *others):
            await member.join(room)
        return room

    async def group(self):
        return await self.room(await self.person("Bo"))

    async def post(self, room, content, thread=""):
        content = Content(content) if isinstance(content, str) else content
        return (await self.bot.create(Destination(room, thread), content, key())).message_id

    async def joined(self, person, room):
        with anyio.fail_after(60):
            while self.me not in await person.members(room):
                await anyio.sleep(0.05)

    @asynccontextmanager
    async def listening(self, bot=None, **fields):
        """A newly started gateway, which starts `listen` again whenever the server is at fault."""
        bot = bot or await self.adapter(**fields)
        heard = self.inbox.times_heard

        async def supervise():
            while True:
                try:
                    await bot.listen(self.inbox)
                except Unreachable as failure:
                    self.inbox.failures.append(failure)
                    await anyio.sleep(0.02)

        task = asyncio.create_task(supervise())
        try:
            await until(lambda: self.inbox.times_heard > heard or task.done())
            yield self.inbox
        finally:
            task.cancel()
            with suppress(asyncio.CancelledError):
                await task

    async def start_and_stop(self):
        async with self.listening():
            pass


async def forbid(stage, room, event_type):
    levels = (await stage.ada.client.room_get_state_event(room, "m.room.power_levels")).content
    levels["events"][event_type] = 50
    await stage.ada.set_state(room, "m.room.power_levels", levels)


@asynccontextmanager
async def open_stage(server=None):
    async with AsyncExitStack() as stack:
        yield await Stage(server or shared_synapse(), stack).open()
