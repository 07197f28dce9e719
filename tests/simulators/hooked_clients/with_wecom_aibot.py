"""Uses the WeCom simulator through WeCom's SDK: hears a file, streams a reply and pushes one."""

import asyncio
import json
import sys
from unittest.mock import Mock

import aibot.ws
from aibot import WSClient, WSClientOptions

aibot.ws._SSL_CONTEXT = None  # it insists on TLS otherwise


async def main(url, bot_id, secret):
    client = WSClient(WSClientOptions(bot_id=bot_id, secret=secret, ws_url=url, logger=Mock()))
    heard = asyncio.Queue()
    client.on("authenticated", lambda: print(json.dumps("subscribed"), flush=True))
    client.on("message.file", heard.put_nowait)
    await client.connect()
    frame = await heard.get()
    file = frame["body"]["file"]
    data, name = await client.download_file(file["url"], file["aeskey"])
    await client.reply_stream(frame, "s1", "It", finish=False)
    await client.reply_stream(frame, "s1", "It grows", finish=True)
    push = {"msgtype": "markdown", "markdown": {"content": "pushed"}}
    await client.send_message(frame["body"]["from"]["userid"], push)
    print(json.dumps([name, data.decode()]), flush=True)


asyncio.run(main(*sys.argv[1:]))
