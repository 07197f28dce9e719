import json
from contextlib import asynccontextmanager

import asyncpg
from pgqueuer import AsyncpgPoolDriver, Queries, QueueManager

from benchmarks.peers import send

UNFINISHED = "SELECT count(*) FROM pgqueuer"
CONNECTIONS, FAR_CONNECTIONS = 8, 24


async def _keep_as_it_is(connection):
    """By default asyncpg spends a round trip on resetting each connection that is given back."""


@asynccontextmanager
async def _queries(url):
    size = FAR_CONNECTIONS if "127.0.0.1" in url else CONNECTIONS  # the near one is a Unix socket
    async with asyncpg.create_pool(url, min_size=size, max_size=size, reset=_keep_as_it_is) as pool:
        yield Queries(AsyncpgPoolDriver(pool))


async def prepare(url):
    async with _queries(url) as queries:
        await queries.install()


async def work(url, sink):
    async with _queries(url) as queries:
        manager = QueueManager(queries)

        @manager.entrypoint("send")
        async def _(job):
            await send(sink, *json.loads(job.payload))

        await manager.run(batch_size=256)


@asynccontextmanager
async def producer(url):
    async with _queries(url) as queries:
        yield lambda chat, text: queries.enqueue("send", json.dumps([chat, text]).encode())
