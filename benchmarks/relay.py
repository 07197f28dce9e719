"""The least that a gateway can do: one plain model call and one sendMessage, storing nothing."""

import asyncio
import sys

import aiohttp
import uvloop


async def main(sink):
    tasks = set()
    async with aiohttp.ClientSession(sink, connector=aiohttp.TCPConnector(limit=0)) as session:

        async def post(path, body):
            async with session.post(path, json=body) as reply:
                return await reply.json()

        async def answer(message):
            asked = [{"role": "user", "content": message["text"]}]
            reply = await post("/v1/chat/completions", {"model": "instant", "messages": asked})
            text = reply["choices"][0]["message"]["content"]
            await post("/bot1:x/sendMessage", {"chat_id": message["chat"]["id"], "text": text})

        print("ready", flush=True)
        offset = 0
        while True:
            reply = await post("/bot1:x/getUpdates", {"offset": offset, "timeout": 25})
            for update in reply["result"]:
                offset = update["update_id"] + 1
                tasks.add(task := asyncio.create_task(answer(update["message"])))
                task.add_done_callback(tasks.discard)


if __name__ == "__main__":
    uvloop.run(main(sys.argv[1]))
