"""Postgres queues that do postgate's job of sending, each with the best settings that we found.

A module has `prepare(url)`, `work(url, sink)`, `producer(url)` and the query `UNFINISHED`.
"""

import asyncio
from collections import defaultdict
from functools import cache

from pyreqwest.client import ClientBuilder

# The cheapest way to keep a chat's order. Unlike postgate's, it holds within one process only.
_chats = defaultdict(asyncio.Lock)


@cache
def _client():
    return ClientBuilder().error_for_status(True).no_proxy().build()


async def send(sink, chat, text):
    async with _chats[chat]:
        request = _client().post(f"{sink}/bot1:x/sendMessage")
        reply = await request.body_json({"chat_id": chat, "text": text}).build().send()
        return (await reply.json())["result"]["message_id"]
