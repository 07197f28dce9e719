"""Running a program with bounded output, in a process group that ends with the call."""

import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import IO, NamedTuple

import anyio

from postgate.domain.errors import PostgateError

MAX_RUNNING = 64
KEPT_BYTES = 256 * 1024  # of each stream
LAST_OUTPUT_S = 0.5  # a process that left the group may hold the pipes for ever
# A member of the group reads a pipe from us. If we die, even by SIGKILL, it ends the group.
LIFELINE = """exec 3<&0 </dev/null
(trap '' HUP INT TERM; read -r _ <&3; kill -KILL 0) >/dev/null 2>&1 &
exec "$@" 3<&-"""


class Finished(NamedTuple):
    code: int
    stdout: str
    stderr: str


class Processes:
    def __init__(self) -> None:
        self._running = anyio.Semaphore(MAX_RUNNING)
        self._starting = anyio.CapacityLimiter(1)

    async def run(
        self,
        command: Sequence[str],
        environment: Mapping[str, str],
        timeout_s: float,
        *,
        keep_end: bool,
        pass_fds: Sequence[int] = (),
    ) -> Finished:
        """Raises TimeoutError. Of long output, either the end or the beginning is kept."""
        async with self._running:
            # In a thread, since the event loop's own way stops it for the length of a fork.
            start = partial(_start, command, environment, pass_fds)
            process = await anyio.to_thread.run_sync(start, limiter=self._starting)
            stdout, stderr = bytearray(), bytearray()
            with process:
                async with anyio.create_task_group() as readers:
                    readers.start_soon(_collect, process.stdout, stdout, keep_end)
                    readers.start_soon(_collect, process.stderr, stderr, keep_end)
                    code = await _end(process, timeout_s)
                    readers.cancel_scope.deadline = anyio.current_time() + LAST_OUTPUT_S
        if code is None:
            raise TimeoutError
        return Finished(code, stdout.decode(errors="replace"), stderr.decode(errors="replace"))


def _start(
    command: Sequence[str], environment: Mapping[str, str], pass_fds: Sequence[int]
) -> subprocess.Popen[bytes]:
    try:
        return subprocess.Popen(
            ("/bin/sh", "-c", LIFELINE, "sh", *command),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=environment,
            pass_fds=pass_fds,
            start_new_session=True,
        )
    except (OSError, ValueError) as error:
        raise PostgateError(f"The command could not be started: {error}") from None


async def _end(process: subprocess.Popen[bytes], timeout_s: float) -> int | None:
    """Its exit code, or None if time ran out. Either way, its group is ended."""
    try:
        with anyio.move_on_after(timeout_s):
            return await _exit_code(process)
        return None
    finally:
        with suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL)
        with anyio.CancelScope(shield=True):
            await _exit_code(process)


async def _exit_code(process: subprocess.Popen[bytes]) -> int:
    pause_s = 0.001
    while (code := process.poll()) is None:
        await anyio.sleep(pause_s := min(0.1, pause_s * 2))
    return code


async def _collect(pipe: IO[bytes] | None, kept: bytearray, keep_end: bool) -> None:
    assert pipe
    while True:
        await anyio.wait_readable(pipe)
        if not (chunk := os.read(pipe.fileno(), 65536)):
            return
        kept += chunk
        del kept[slice(-KEPT_BYTES) if keep_end else slice(KEPT_BYTES, None)]
