"""The one writer of a connection, so that frames never interleave."""

from collections import deque
from collections.abc import Awaitable, Callable

import anyio

from postgate.store.signal import Signal

ROOM_BYTES = 64 * 1024


class Outlet:
    """Whoever puts a frame then waits for room, which bounds what a slow reader can pile up."""

    def __init__(self, write: Callable[[bytes], Awaitable[None]]) -> None:
        self._write = write
        self._frames: deque[bytes] = deque()
        self._bytes = 0
        self._filled = Signal()
        self._written = anyio.Event()

    def put(self, frame: bytes) -> None:
        self._frames.append(frame)
        self._bytes += len(frame)
        self._filled.set()

    async def send(self, frame: bytes) -> None:
        self.put(frame)
        await self.drain(ROOM_BYTES)

    async def drain(self, to_bytes: int = 0) -> None:
        while self._bytes > to_bytes:
            await self._written.wait()

    async def run(self) -> None:
        while True:
            while not self._frames:
                await self._filled.wait()
            frame = self._frames.popleft()
            await self._write(frame)
            self._bytes -= len(frame)
            if self._bytes <= ROOM_BYTES:
                self._written.set()
                self._written = anyio.Event()
