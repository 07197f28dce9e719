"""Vercel's `emulate`: a Slack and a Twilio that we did not write."""

import asyncio
import json
import subprocess
from contextlib import asynccontextmanager, suppress

import anyio

from tests.peers import free_port, node_with

PACKAGE = "emulate@0.12.2"  # later versions under this name are another program


@asynccontextmanager
async def emulated(service, seed, scratch):
    """Yields its address."""
    node = await anyio.to_thread.run_sync(node_with, "emulate", PACKAGE)
    (scratch / "seed.json").write_text(json.dumps({service: seed}))
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    options = f"--host 127.0.0.1 --port {port} --base-url {url} --service {service}"
    process = await asyncio.create_subprocess_exec(
        node,
        node.parent.parent / "node_modules/.bin/emulate",
        *f"start {options} --seed seed.json".split(),
        cwd=scratch,
        stdout=subprocess.DEVNULL,
    )
    try:
        await _until_listening(port)
        yield url
    finally:
        process.terminate()
        await process.wait()


async def _until_listening(port):
    with anyio.fail_after(60):
        while True:
            with suppress(OSError):
                return await (await anyio.connect_tcp("127.0.0.1", port)).aclose()
            await anyio.sleep(0.1)
