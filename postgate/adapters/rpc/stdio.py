"""Standard input and output as a transport, one frame a line."""

import os
import sys
from collections.abc import AsyncIterator

import anyio

from postgate.adapters.rpc.wire import MAX_FRAME_BYTES


class Stdio:
    """Takes both streams for itself: from here on, whatever else prints goes to standard error.

    They may be files or a terminal, so threads use them, and not those that agents may fill.
    """

    def __init__(self) -> None:
        self._input = os.fdopen(os.dup(0), "rb")
        self._output = os.fdopen(os.dup(1), "wb")
        with open(os.devnull, "rb") as nothing:
            os.dup2(nothing.fileno(), 0)
        os.dup2(2, 1)
        sys.stdout = sys.stderr
        self._threads = anyio.CapacityLimiter(2)

    async def lines(self) -> AsyncIterator[bytes]:
        run = anyio.to_thread.run_sync
        while line := await run(self._read, abandon_on_cancel=True, limiter=self._threads):
            yield line.removesuffix(b"\n")

    async def write(self, frame: bytes) -> None:
        run = anyio.to_thread.run_sync
        await run(self._write, frame, abandon_on_cancel=True, limiter=self._threads)

    def _read(self) -> bytes:
        """Of a line that is too long, only enough is kept to show that it is."""
        line = rest = self._input.readline(MAX_FRAME_BYTES + 1)
        while len(rest) > MAX_FRAME_BYTES and not rest.endswith(b"\n"):
            rest = self._input.readline(MAX_FRAME_BYTES + 1)
        return line

    def _write(self, frame: bytes) -> None:
        self._output.write(frame + b"\n")
        self._output.flush()
