"""Vercel's `emulate`, a Slack that we did not write. It has no Socket Mode and no buttons."""

import asyncio
import json
import os
import subprocess
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import anyio
import rattler
from filelock import FileLock

from tests.peers import CHECKOUT, free_port

PACKAGE = "emulate@0.12.2"  # later versions under this name are another program
TOKEN = "xoxb-emulated"


async def _install(folder):
    """The emulator does not start on the Node 20 that many systems have."""
    records = await rattler.solve(
        ["conda-forge"],
        ["nodejs >=24"],
        gateway=rattler.Gateway(cache_dir=folder / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(
        records, folder / "node", cache_dir=folder / "packages", show_progress=False
    )
    npm = [folder / "node/bin/npm", "install", "--ignore-scripts", "--prefix", folder, PACKAGE]
    await anyio.run_process(npm, env=_environment(folder))


def _folder():
    folder = Path(os.environ.get("POSTGATE_TEST_PEERS") or CHECKOUT / ".peers", PACKAGE).resolve()
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def _environment(folder):
    return {**os.environ, "PATH": f"{folder / 'node/bin'}{os.pathsep}{os.environ['PATH']}"}


@asynccontextmanager
async def emulated_slack(scratch):
    """Yields its address."""
    folder = _folder()
    program = folder / "node_modules/.bin/emulate"
    with FileLock(folder / "npm.lock"):
        if not program.exists():
            await _install(folder)
    seed = {"users": [{"name": "postgate"}], "tokens": [{"token": TOKEN, "user": "postgate"}]}
    (scratch / "seed.json").write_text(json.dumps({"slack": seed}))
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    options = f"--host 127.0.0.1 --port {port} --base-url {url} --service slack --seed seed.json"
    process = await asyncio.create_subprocess_exec(
        program,
        "start",
        *options.split(),
        cwd=scratch,
        env=_environment(folder),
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
