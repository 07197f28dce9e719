import json
from contextlib import asynccontextmanager

import asyncpg
from pgqueuer import AsyncpgPoolDriver, Queries, QueueManager

from benchmarks.peers import send

UNFINISHED = "SELECT count(*) FROM pgqueuer"


@asynccontextmanager
async def _queries(url):
    async with asyncpg.create_pool(url, min_size=4, max_size=4) as pool:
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
