"""A queue's producers or a peer's worker, in a process of their own."""

import asyncio
import json
import sys
import time
from contextlib import asynccontextmanager
from importlib import import_module

import uvloop

from benchmarks.sink import END, FIRST_CHAT

PRODUCERS = 64


@asynccontextmanager
async def postgate_producer(url):
    from postgate import Client

    async with Client.connect(url) as client:
        yield lambda chat, text: client.send(f"tg1:{chat}", text)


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
    peer = None if name == "postgate" else import_module(f"benchmarks.peers.{name}")
    if role == "produce":
        return produce((peer.producer if peer else postgate_producer)(url), **json.loads(argument))
    if role == "prepare":
        return peer.prepare(url)
    print("ready", flush=True)
    return peer.work(url, argument)


if __name__ == "__main__":
    uvloop.run(main(*sys.argv[1:]))
