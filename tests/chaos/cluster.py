"""Replicas of `postgate run` and their own Postgres, with all that can befall them."""

import signal
from contextlib import asynccontextmanager, suppress
from itertools import count

import aiohttp
import anyio
import psutil
import psycopg
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from postgate.store import embedded
from postgate.tasks import background
from tests.commands import Commands
from tests.stage import clock_ahead_by, until

START_S = 120  # on a busy machine


class Replica:
    """One process after another, as under a service manager. Each has a folder for its log."""

    def __init__(self, folder, settings):
        self.url = ""  # while it is up
        self.running = None
        self.troubles = []
        self._folder, self._settings = folder, settings
        self._signalled = None

    def __str__(self):
        return self._folder.name

    async def supervise(self):
        for life in count(1):
            postgate = Commands(self._folder / str(life))
            postgate.folder.mkdir(parents=True)
            postgate.configure(self._settings)
            async with postgate.started("run") as self.running:
                try:
                    await self._watch()
                finally:
                    self.url = ""
                    if "Traceback" in self.running.err:
                        self.troubles.append(f"{postgate.folder}/err has a traceback")

    async def _watch(self):
        running, self._signalled = self.running, None
        while running.process.returncode is None and "HTTP is at " not in running.err:
            await anyio.sleep(0.1)
        if running.process.returncode is not None and "database" in running.err:
            return  # it was started during an outage
        self.url = "".join(running.err.partition("HTTP is at ")[2].split()[:1])
        code = await running.process.wait()
        if code != {signal.SIGKILL: -signal.SIGKILL, signal.SIGTERM: 0}.get(self._signalled):
            self.troubles.append(f"it exited with {code}: {running.err[-500:]}")

    async def up(self):
        await until(lambda: self.url, START_S)

    async def end(self, how):
        """Returns when its successor is up."""
        running, self._signalled = self.running, how
        running.process.send_signal(how)
        await until(lambda: self.running is not running, START_S)
        await self.up()

    @asynccontextmanager
    async def frozen(self):
        process = self.running.process
        process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            process.send_signal(signal.SIGCONT)


class Postgres:
    """Replicas are given its URL, so that they cannot end an outage by starting it themselves."""

    def __init__(self, home):
        self._home = home
        self.url = ""

    async def start(self):
        self.url = await anyio.to_thread.run_sync(embedded.ensure_running, self._home)

    async def stop(self):
        await anyio.to_thread.run_sync(self.close)

    def close(self):
        embedded.stop(self._home)

    async def kill(self):
        data = embedded.describe(self._home).data
        postmaster = psutil.Process(int((data / "postmaster.pid").read_text().split()[0]))
        for process in (postmaster, *postmaster.children()):
            with suppress(psutil.NoSuchProcess):
                process.kill()

    async def pass_time(self, seconds):
        await self.sql(clock_ahead_by(seconds))

    async def sql(self, statement):
        async with await psycopg.AsyncConnection.connect(self.url, autocommit=True) as connection:
            cursor = await connection.execute(statement)
            return await cursor.fetchall() if cursor.description else None


@asynccontextmanager
async def replicas(folder, settings, number):
    started = [Replica(folder / f"replica{each + 1}", settings) for each in range(number)]
    async with background() as tasks:
        for replica in started:
            tasks.start_soon(replica.supervise)
        for replica in started:
            await replica.up()
        yield started


@asynccontextmanager
async def load_balancer(members):
    """Yields an address whose requests go to each of these replicas in turn, until one answers."""
    turns = count()

    async def forward(request):
        body, first = await request.read(), next(turns)
        headers = {name: value for name, value in request.headers.items() if name != "Host"}
        urls = [replica.url for replica in members if replica.url]
        for offset in range(len(urls)):
            url = urls[(first + offset) % len(urls)] + request.path_qs
            with suppress(aiohttp.ClientError, TimeoutError):
                async with client.request(request.method, url, headers=headers, data=body) as reply:
                    if reply.status < 500:
                        return web.Response(status=reply.status, body=await reply.read())
        return web.Response(status=502)

    async with (
        aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=3)) as client,
        RawTestServer(forward, host="127.0.0.1") as server,
    ):
        yield f"http://127.0.0.1:{server.port}"
