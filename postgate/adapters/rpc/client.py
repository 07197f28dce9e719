"""A client of the protocol, over any transport."""

import math
import subprocess
import sys
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from itertools import count

import anyio
import msgspec
from anyio.abc import ByteReceiveStream
from anyio.streams.buffered import BufferedByteReceiveStream

from postgate.adapters.rpc import wire
from postgate.adapters.rpc.wire import Json, RpcError
from postgate.domain.errors import PostgateError
from postgate.store.promise import Promise
from postgate.tasks import background

REFUSED_TO_START = 2


class Disconnected(PostgateError):
    explained = False  # the gateway refused to start, and has said why

    def __init__(self) -> None:
        super().__init__("The gateway has stopped.")


class Client:
    def __init__(self, write: Callable[[bytes], Awaitable[None]]) -> None:
        # An event is its `params`: type, session_id and payload.
        self._heard, self.events = anyio.create_memory_object_stream[Json](math.inf)
        self._write, self._ids = write, count(1)
        self._pending: dict[int, Promise[Json]] = {}
        self._ended = False

    async def call(self, method: str, /, **params: object) -> Json:
        """Raises RpcError, or Disconnected."""
        if self._ended:
            raise Disconnected
        id = next(self._ids)
        if len(request := wire.frame(id=id, method=method, params=params)) > wire.MAX_FRAME_BYTES:
            raise RpcError(wire.Code.BAD_REQUEST, "That is too long to send.")
        self._pending[id] = reply = Promise[Json]()
        await self._write(request)
        return await reply.result()

    async def read(self, frames: AsyncIterable[bytes | str]) -> None:
        with self._heard:
            async for each in frames:
                frame = msgspec.json.decode(each)
                if frame.get("method") == "event":
                    self._heard.send_nowait(frame["params"])
                elif (reply := self._pending.pop(frame["id"], None)) and "error" in frame:
                    reply.fail(RpcError(frame["error"]["code"], frame["error"]["message"]))
                elif reply:
                    reply.succeed(frame["result"])
        self._ended = True
        for reply in self._pending.values():
            reply.fail(Disconnected())


@asynccontextmanager
async def spawn(options: Sequence[str], on_log: Callable[[str], object]) -> AsyncIterator[Client]:
    """Run `postgate rpc`, out of reach of the terminal's signals. It ends with its input."""
    command = (sys.executable, "-P", "-m", "postgate", "rpc", *options)
    process = await anyio.open_process(command, stderr=subprocess.PIPE, start_new_session=True)
    stdin, stdout, stderr = process.stdin, process.stdout, process.stderr
    assert stdin
    assert stdout
    assert stderr
    writing, ended = anyio.Lock(fast_acquire=True), anyio.Event()

    async def write(frame: bytes) -> None:
        async with writing:
            with suppress(anyio.BrokenResourceError, OSError):  # `read` fails the call
                await stdin.send(frame + b"\n")

    async def relay_log() -> None:
        async for line in _lines(stderr):
            on_log(line.decode(errors="replace"))
        ended.set()

    client = Client(write)
    with client.events:
        async with process, background() as tasks:
            tasks.start_soon(client.read, _lines(stdout))
            tasks.start_soon(relay_log)
            try:
                yield client
            except Disconnected as error:
                error.explained = await process.wait() == REFUSED_TO_START
                raise
            finally:
                await stdin.aclose()
                await process.wait()
                with anyio.move_on_after(0.5):  # an agent's own child may hold the pipe
                    await ended.wait()


async def _lines(stream: ByteReceiveStream) -> AsyncIterator[bytes]:
    buffered = BufferedByteReceiveStream(stream)
    with suppress(anyio.IncompleteRead):
        while True:
            yield await buffered.receive_until(b"\n", sys.maxsize)
