"""The `postgate` command as a real process, in a folder of its own."""

import json
import os
import subprocess
import sys
from contextlib import asynccontextmanager
from typing import NamedTuple

import anyio
import yaml

from tests.peers import CHECKOUT


class Ran(NamedTuple):
    code: int
    out: str
    err: str

    def objects(self):
        return [json.loads(line) for line in self.out.splitlines()]


class Running:
    """Its output goes to files, so that it never waits for a reader."""

    def __init__(self, process, folder):
        self.process = process
        self._folder = folder

    @property
    def out(self):
        return (self._folder / "out").read_text()

    @property
    def err(self):
        return (self._folder / "err").read_text()

    async def exit_code(self, within_s=30):
        with anyio.fail_after(within_s):
            return await self.process.wait()


class Commands:
    def __init__(self, folder):
        self.folder = folder
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("POSTGATE_")}
        own = {"POSTGATE_HOME": str(folder / "home"), "POSTGATE_HTTP__PORT": "0"}
        # Without bytecode, each process would compile all its libraries, which takes seconds.
        inherited.pop("PYTHONDONTWRITEBYTECODE", None)
        self.env = {"PYTHONPYCACHEPREFIX": str(CHECKOUT / ".peers/bytecode")} | inherited | own

    def configure(self, settings):
        (self.folder / "postgate.yaml").write_text(yaml.safe_dump(settings))

    async def __call__(self, *arguments):
        with anyio.fail_after(60):
            done = await anyio.run_process(
                command(*arguments),
                stdin=subprocess.DEVNULL,
                cwd=self.folder,
                env=self.env,
                check=False,
            )
        return Ran(done.returncode, done.stdout.decode(), done.stderr.decode())

    @asynccontextmanager
    async def started(self, *arguments):
        with (self.folder / "out").open("w") as out, (self.folder / "err").open("w") as err:
            process = await anyio.open_process(
                command(*arguments), stdout=out, stderr=err, cwd=self.folder, env=self.env
            )
        async with process:
            try:
                yield Running(process, self.folder)
            finally:
                if process.returncode is None:
                    process.kill()


def command(*arguments):
    return [sys.executable, "-m", "postgate", *map(str, arguments)]
