"""Runs a program that would call outside hosts where it has only loopback and its own processes.

Ports cross the boundary through unix sockets in a folder that both sides see:

    async with exported(folder, model.port), imported(folder, 8642) as port:
        ...  # run isolated(command, folder, reaches=[model.port], serves=[8642])
"""

import asyncio
import fcntl
import json
import os
import shutil
import socket
import struct
import subprocess
import sys
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress
from functools import partial
from pathlib import Path

LOOPBACK = "127.0.0.1"
SIOCSIFFLAGS, IFF_UP = 0x8914, 1


def unshare():
    as_root = [] if os.geteuid() == 0 else ["--user", "--map-root-user"]
    program = shutil.which("unshare") or "unshare"
    return [program, *as_root, "--net", "--pid", "--mount-proc", "--fork", "--kill-child"]


def can_isolate():
    try:
        return subprocess.run([*unshare(), "true"], capture_output=True).returncode == 0
    except FileNotFoundError:
        return False


def isolated(command, folder, *, reaches=(), serves=()):
    """The command line that runs `command` in isolation, with the same input and output."""
    plan = json.dumps({"folder": str(folder), "reaches": reaches, "serves": serves})
    return [*unshare(), sys.executable, "-I", __file__, plan, *map(str, command)]


@asynccontextmanager
async def exported(folder, port):
    """Offer a port of this side to the other."""
    connect = partial(asyncio.open_connection, LOOPBACK, port)
    async with _bridge(partial(asyncio.start_unix_server, path=_socket(folder, port)), connect):
        yield


@asynccontextmanager
async def imported(folder, port, local_port=0):
    """Yield a port of this side that leads to one that the other side has exported."""
    listen = partial(asyncio.start_server, host=LOOPBACK, port=local_port)
    connect = partial(asyncio.open_unix_connection, _socket(folder, port))
    async with _bridge(listen, connect) as server:
        yield server.sockets[0].getsockname()[1]


def _socket(folder, port):
    return Path(folder, f"{port}.sock")


@asynccontextmanager
async def _bridge(listen, connect):
    crossings = set()

    async def cross(near_reader, near_writer):
        with closing(near_writer), suppress(OSError):
            far_reader, far_writer = await connect()
            await asyncio.gather(_copy(near_reader, far_writer), _copy(far_reader, near_writer))

    server = await listen(lambda *near: crossings.add(asyncio.create_task(cross(*near))))
    try:
        yield server
    finally:
        server.close()
        for crossing in crossings:
            crossing.cancel()


async def _copy(reader, writer):
    with closing(writer), suppress(OSError):
        while chunk := await reader.read(65536):
            writer.write(chunk)
            await writer.drain()


async def _inside(command, folder, reaches, serves):
    if (interfaces := [name for _, name in socket.if_nameindex()]) != ["lo"]:
        sys.exit(f"not isolated: this network has {interfaces}")
    with socket.socket() as handle:
        fcntl.ioctl(handle, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    async with AsyncExitStack() as bridges:
        for port in reaches:
            await bridges.enter_async_context(imported(folder, port, port))
        for port in serves:
            await bridges.enter_async_context(exported(folder, port))
        program = await asyncio.create_subprocess_exec(*command)
        return await program.wait()


if __name__ == "__main__":
    sys.exit(asyncio.run(_inside(sys.argv[2:], **json.loads(sys.argv[1]))))
