"""What the programs in this folder share. They run outside postgate's environment."""

import asyncio
import json
import re
import socket
import sys
from pathlib import Path

import uvicorn

ADDRESS, LISTENER = sys.argv[1], int(sys.argv[2])
RELEASED = Path("released")


def record(name, detail=None):
    with open("ledger", "a") as ledger:
        ledger.write(json.dumps([name, detail]) + "\n")


def first_word(text):
    return "".join(text.split()[:1])


def words(text):
    return re.findall(r"\S+\s*", text)


async def until_released():
    record("waiting")
    try:
        while not await asyncio.to_thread(RELEASED.exists):
            await asyncio.sleep(0.01)
    except asyncio.CancelledError:
        record("cancelled")
        raise
    record("released")


def serve(app):
    server = uvicorn.Server(uvicorn.Config(app, log_level="warning"))

    async def main():
        serving = asyncio.create_task(server.serve([socket.socket(fileno=LISTENER)]))
        record("ready")
        # Each line asks for the connections to be cut. The input ends when the tests do.
        while await asyncio.to_thread(sys.stdin.readline):
            for connection in list(server.server_state.connections):
                connection.transport.abort()
            record("cut")
        serving.cancel()

    asyncio.run(main())
