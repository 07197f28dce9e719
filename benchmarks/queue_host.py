"""A queue's producers or a peer's worker, in a process of their own."""

import asyncio
import json
import sys
import time
from contextlib import asynccontextmanager
from importlib import import_module

import aiohttp
import uvloop

from benchmarks.sink import END, FIRST_CHAT, SECRET

PRODUCERS = 64


@asynccontextmanager
async def postgate_producer(url):
    from postgate import Client

    async with Client.connect(url) as client:
        yield lambda chat, text: client.send(f"tg1:{chat}", text)


@asynccontextmanager
async def http_producer(address):
    headers = {"authorization": f"Bearer {SECRET}"}
    async with aiohttp.ClientSession(address, headers=headers, raise_for_status=True) as session:

        async def enqueue(chat, text):
            async with session.post("/v1/posts", json={"to": f"tg1:{chat}", "text": text}) as reply:
                await reply.read()

        yield enqueue


@asynccontextmanager
async def transaction_producer(url):
    """As an application does that sends in a transaction of its own."""
    from psycopg_pool import AsyncConnectionPool

    from postgate import enqueue_async

    async def enqueue(chat, text):
        async with pool.connection() as connection:
            await enqueue_async(connection, f"tg1:{chat}", text)

    async with AsyncConnectionPool(url, min_size=4, open=False) as pool:
        await pool.wait()
        yield enqueue


OURS = {"postgate": postgate_producer, "http": http_producer, "transaction": transaction_producer}


async def produce(producer, total, chats, text, within_s, gap_s=0):
    """Each chat has one producer, who waits for every call to be durable."""

    async def feed(mine):
        for number in range(total // chats):
            for chat in mine:
                if time.monotonic() > began + within_s:
                    return
                await enqueue(FIRST_CHAT + chat, f"{number} {time.monotonic():.6f} {text} {END}")
                done.append(chat)
                if gap_s:
                    await asyncio.sleep(gap_s)

    async with producer as enqueue:
        began, done = time.monotonic(), []
        await asyncio.gather(*(feed(range(n, chats, PRODUCERS)) for n in range(PRODUCERS)))
        print(json.dumps([began, time.monotonic(), len(done)]), flush=True)


def main(name, role, url, argument=""):
    peer = None if name in OURS else import_module(f"benchmarks.peers.{name}")
    if role == "produce":
        return produce((peer.producer if peer else OURS[name])(url), **json.loads(argument))
    if role == "prepare":
        return peer.prepare(url)
    print("ready", flush=True)
    return peer.work(url, argument)


if __name__ == "__main__":
    uvloop.run(main(*sys.argv[1:]))
