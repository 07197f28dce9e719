"""What can stand between a gateway and its database: a faulty network, or a pooler."""

import asyncio
import os
import subprocess
from contextlib import asynccontextmanager, suppress

from psycopg.conninfo import conninfo_to_dict

from tests.peers import free_port
from tests.simulators.daemons import program
from tests.stage import until


def url_at(port, database_url):
    parts = conninfo_to_dict(database_url)
    password = f":{parts['password']}" if "password" in parts else ""
    return f"postgresql://{parts['user']}{password}@127.0.0.1:{port}/{parts['dbname']}"


class Link:
    """A loopback relay to a Postgres server."""

    def __init__(self, database_url, delay_s=0.0):
        self._database_url = database_url
        self._delay_s = delay_s  # each way
        self._connections = {}  # the client's writer: whether it has gone silent
        self._lose = None
        self.lost_replies = 0

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", 0)
        self.url = url_at(self._server.sockets[0].getsockname()[1], self._database_url)
        return self

    async def __aexit__(self, *_):
        self._server.close()
        self.cut()

    def cut(self):
        for writer in self._connections:
            writer.transport.abort()

    def go_silent(self):
        """Every connection that is open now carries nothing more, and stays open."""
        self._connections = dict.fromkeys(self._connections, True)

    def lose_reply_to(self, marker, *, applied=True):
        """Break the connection that next sends these bytes, after or before the server has them."""
        self._lose = (marker, applied)

    async def _serve(self, reader, writer):
        parts = conninfo_to_dict(self._database_url)
        host, port = parts["host"], int(parts.get("port", 5432))
        self._connections[writer] = False
        doomed = asyncio.Event()
        with suppress(OSError):
            if host.startswith("/"):
                upstream = await asyncio.open_unix_connection(f"{host}/.s.PGSQL.{port}")
            else:
                upstream = await asyncio.open_connection(host, port)
            await asyncio.gather(
                self._pump(reader, upstream[1], writer, doomed, outbound=True),
                self._pump(upstream[0], writer, writer, doomed, outbound=False),
            )
        writer.close()
        self._connections.pop(writer, None)

    async def _pump(self, reader, writer, client, doomed, *, outbound):
        try:
            while data := await reader.read(1 << 20):
                if outbound and self._lose and self._lose[0] in data:
                    applied, self._lose = self._lose[1], None
                    self.lost_replies += 1
                    doomed.set()
                    if not applied:
                        break
                elif doomed.is_set():
                    break
                if self._connections.get(client):
                    continue
                if self._delay_s:
                    asyncio.get_running_loop().call_later(self._delay_s, _write, writer, data)
                else:
                    writer.write(data)
        finally:
            if not self._connections.get(client):
                writer.close()


def _write(writer, data):
    if not writer.is_closing():
        writer.write(data)


@asynccontextmanager
async def pooler(database_url, folder):
    """PgBouncer in transaction mode, with fewer server connections than its clients have."""
    parts, port = conninfo_to_dict(database_url), free_port()
    async with Link(database_url) as link:
        upstream = conninfo_to_dict(link.url)
        target = " ".join(f"{key}={value}" for key, value in upstream.items())
        (folder / "pgbouncer.ini").write_text(
            f"[databases]\n{parts['dbname']} = {target}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = any\npool_mode = transaction\ndefault_pool_size = 3\n"
        )
        log = folder / "pgbouncer.log"
        user = ["--user", "nobody"] if os.geteuid() == 0 else []
        command = [program("pgbouncer"), *user, folder / "pgbouncer.ini"]
        with log.open("w") as output:
            process = await asyncio.create_subprocess_exec(
                *command, stderr=output, stdout=subprocess.DEVNULL
            )
        try:
            await until(lambda: "process up" in log.read_text())
            yield url_at(port, database_url)
        finally:
            process.kill()
            await process.wait()
