"""Listens to the Rocket.Chat simulator's DDP socket through rocketchat-async."""

import asyncio
import json
import sys

from rocketchat_async import RocketChat

given = json.loads(sys.argv[1])


async def main():
    client, heard = RocketChat(), asyncio.Queue()
    await client.resume(f"{given['url'].replace('http', 'ws')}/websocket", "bot", given["token"])
    await client.subscribe_to_channel_messages_raw("__my_messages__", heard.put_nowait)
    message = await heard.get()
    print(json.dumps([client.user_id, message["u"]["_id"], message["msg"]]), flush=True)


asyncio.run(main())
