"""Clients of the JSON-RPC protocol, and an agent that does what each message says."""

import json
import os
import subprocess
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import anyio
import pytest
from anyio.streams.buffered import BufferedByteReceiveStream
from websockets.asyncio.client import connect

from postgate.tasks import background
from tests.sites import TOKEN
from tests.stage import until

AGENT = {"kind": "python", "target": "tests.rpc:agent"}
POSTGATE = (sys.executable, "-m", "postgate")


async def agent(turn):
    match turn.text.split():
        case ["hang"]:
            turn.write("Half an answer, long enough to be shown at once. " * 2)
            await anyio.sleep_forever()
        case ["work"]:
            turn.write("Let me look.")
            turn.step("search", "for cats")
            turn.step("read")
            turn.write("Found ")
            await anyio.sleep(0.3)
            turn.write("them.")
        case ["approve", *files]:
            return " ".join([str(await turn.approve(f"Delete {f}", f"rm {f}")) for f in files])
        case ["ask"]:
            return f"Table for {await turn.ask('How many?', ['2', '1'])}"
        case ["recall"]:
            return "|".join(said.text for said in turn.history)
        case ["print"]:
            print("from print", end="")
            subprocess.run(["echo", "from a child"])  # noqa: ASYNC221
            return "printed"
        case ["escape"]:
            turn.step("\x1b]0;owned\x07")
            return "before \x1b]0;owned\x07 &#27;[2J \x9b2J [link](http://127.0.0.1/\x1b) after"
        case ["fail"]:
            raise RuntimeError("a detail for the log")
        case _:
            return f"echo {turn.text}"
    return None


class Refused(Exception):
    def __init__(self, error):
        super().__init__(error)
        self.code, self.message = error["code"], error["message"]


class Peer:
    """Keeps every frame, in the order in which they came."""

    def __init__(self, write):
        self.write, self.frames = write, []
        self._last_id = self._seen = 0

    async def read(self, frames):
        async for frame in frames:
            self.frames.append(json.loads(frame))
            assert self.frames[-1]["jsonrpc"] == "2.0"

    async def send(self, method, /, **params):
        self._last_id = id = self._last_id + 1
        await self.write(
            json.dumps({"jsonrpc": "2.0", "id": id, "method": method, "params": params})
        )
        return id

    async def result(self, id):
        reply = await until(lambda: next((f for f in self.frames if f.get("id", 0) == id), None))
        if "error" in reply:
            raise Refused(reply["error"])
        return reply["result"]

    async def call(self, method, /, **params):
        return await self.result(await self.send(method, **params))

    async def refusal(self, method, /, **params):
        with pytest.raises(Refused) as refused:
            await self.call(method, **params)
        return refused.value.code

    @property
    def events(self):
        return [frame["params"] for frame in self.frames if frame.get("method") == "event"]

    async def next(self, type):
        """The payload of the next event of this type, after the one last returned."""

        def found():
            return [n for n, e in enumerate(self.events, 1) if n > self._seen and e["type"] == type]

        self._seen = (await until(found))[0]
        return self.events[self._seen - 1].get("payload")

    async def create(self, **params):
        return (await self.call("session.create", **params))["session_id"]

    async def submit(self, session, text, **params):
        return (await self.call("prompt.submit", session_id=session, text=text, **params))["status"]

    async def ask(self, session, text, **params):
        await self.submit(session, text, **params)
        return (await self.next("message.complete"))["text"]


def address(site):
    return f"{site.url.replace('http', 'ws')}/api/ws"


@asynccontextmanager
async def over_socket(site, token=TOKEN):
    headers = {"Authorization": f"Bearer {token}"}
    async with (
        connect(address(site), additional_headers=headers, proxy=None) as socket,
        background() as tasks,
    ):
        peer = Peer(socket.send)
        tasks.start_soon(peer.read, socket)
        yield peer


def environment(database_url, home, **more):
    return {
        **{name: value for name, value in os.environ.items() if "POSTGATE" not in name},
        "PYTHONPATH": str(Path(__file__).parents[1]),
        "POSTGATE_HOME": str(home),
        "POSTGATE_DATABASE_URL": database_url,
        "POSTGATE_AGENTS__MAIN": json.dumps(AGENT),
        **more,
    }


@asynccontextmanager
async def over_stdio(database_url, home, **variables):
    env = environment(database_url, home, **variables)
    process = await anyio.open_process((*POSTGATE, "rpc"), env=env, cwd=home, stderr=None)

    async def lines():
        stdout = BufferedByteReceiveStream(process.stdout)
        while True:
            try:
                yield await stdout.receive_until(b"\n", 2**24)
            except anyio.IncompleteRead:
                return

    async with process, background() as tasks:
        peer = Peer(lambda line: process.stdin.send(line.encode() + b"\n"))
        peer.process = process
        tasks.start_soon(peer.read, lines())
        try:
            await until(lambda: peer.frames, 60)
            yield peer
        finally:
            if process.returncode is None:
                process.terminate()
            await process.wait()
