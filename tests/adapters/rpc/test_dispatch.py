import json
import math
from contextlib import asynccontextmanager

import anyio
import pytest

from postgate.adapters.rpc import dispatch
from postgate.adapters.rpc.dispatch import Dispatcher, Method
from postgate.adapters.rpc.outlet import ROOM_BYTES, Outlet
from postgate.domain.errors import Unreachable
from postgate.masking import masker
from postgate.tasks import background
from tests.rpc import Peer


async def echo(params):
    return params


async def broken(params):
    raise KeyError("hunter2")


async def away(params):
    raise Unreachable("no database at hunter2")


async def stuck(params):
    await anyio.sleep_forever()


METHODS = {
    "echo": Method(dict, echo),
    "control": Method(dict, echo, control=True),
    "broken": Method(dict, broken),
    "away": Method(dict, away, failure=5006),
    "stuck": Method(dict, stuck),
}


@asynccontextmanager
async def served():
    send, lines = anyio.create_memory_object_stream(math.inf)
    peer = Peer(lambda line: send.send(line.encode(errors="surrogateescape")))

    async def write(frame):
        peer.frames.append(json.loads(frame))

    async with send, lines, background() as tasks:
        tasks.start_soon((outlet := Outlet(write)).run)
        tasks.start_soon(Dispatcher(METHODS, outlet, masker(["hunter2"])).run, lines)
        yield peer


@pytest.mark.parametrize(
    ("line", "id", "code"),
    [
        ("{", None, -32700),
        ('"\udcff"', None, -32700),
        pytest.param("[" * 100_000, None, -32700, id="deep"),
        ("[]", None, -32600),
        ('{"id": {}, "method": "echo"}', None, -32600),
        ('{"id": 7}', 7, -32600),
        ('{"id": "a", "method": "dance"}', "a", -32601),
        ('{"id": 7, "method": "echo", "params": []}', 7, -32602),
        ('{"id": 7, "method": "broken"}', 7, -32000),
        ('{"id": 7, "method": "away"}', 7, 5006),
    ],
)
async def test_a_bad_request_gets_an_error_and_the_next_one_works(line, id, code):
    async with served() as peer:
        await peer.write(line)
        assert await peer.call("echo", a=1) == {"a": 1}
    assert (peer.frames[0]["id"], peer.frames[0]["error"]["code"]) == (id, code)
    assert "hunter2" not in str(peer.frames)


async def test_notifications_and_blank_lines_get_no_reply():
    async with served() as peer:
        await peer.write('{"method": "echo"}')
        await peer.write(" \r")
        await peer.call("echo")
    assert len(peer.frames) == 1


async def test_slow_work_is_bounded_but_control_calls_are_still_taken():
    async with served() as peer:
        for _ in range(dispatch.MAX_IN_FLIGHT):
            await peer.send("stuck")
        assert await peer.refusal("echo") == -32000
        assert await peer.call("control", a=1) == {"a": 1}


async def test_a_slow_reader_holds_up_the_sender_and_loses_nothing():
    reading, written, sent = anyio.Event(), [], []
    frames = [b"%04d" % number * 256 for number in range(500)]

    async def write(frame):
        await reading.wait()
        written.append(frame)

    async def produce():
        for frame in frames:
            await outlet.send(frame)
            sent.append(frame)

    async with background() as tasks:
        tasks.start_soon((outlet := Outlet(write)).run)
        tasks.start_soon(produce)
        await anyio.wait_all_tasks_blocked()
        assert sum(map(len, sent)) == ROOM_BYTES
        reading.set()
        await anyio.wait_all_tasks_blocked()
    assert written == frames
