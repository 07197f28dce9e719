"""Runs a script against a simulator, with a vendor's SDK in an environment of its own."""

import asyncio
import json
from contextlib import asynccontextmanager, suppress

import anyio

from tests.peers import peer_environment


@asynccontextmanager
async def sdk_client(requirement, script, *arguments, **environment):
    """Yields a function that returns the next line of JSON that the script prints."""
    name = requirement.partition("==")[0]
    python = await anyio.to_thread.run_sync(peer_environment, name, *requirement.split())
    process = await asyncio.create_subprocess_exec(
        python, "-I", script, *arguments, env=environment, stdout=asyncio.subprocess.PIPE
    )

    async def told():
        line = await process.stdout.readline()
        assert line, "the script has ended"
        return json.loads(line)

    try:
        yield told
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        await process.wait()


async def until(condition):
    with anyio.fail_after(60):
        while not condition():
            await anyio.sleep(0.01)
