import asyncio
from contextlib import asynccontextmanager

from dbos import DBOS, DBOSClient
from psycopg.conninfo import conninfo_to_dict
from sqlalchemy import URL

from benchmarks.peers import send

UNFINISHED = "SELECT count(*) FROM dbos.workflow_status WHERE status <> 'SUCCESS'"


def _address(url):
    parts = conninfo_to_dict(url)
    user, database = parts.pop("user"), parts.pop("dbname")
    return URL.create("postgresql", user, database=database, query=parts).render_as_string()


async def _launch(url):
    config = {"name": "benchmark", "application_version": "1", "log_level": "ERROR"}
    DBOS(config=config | {"system_database_url": _address(url)})
    DBOS.launch()
    await DBOS.register_queue_async("send", polling_interval_sec=0.002)


async def prepare(url):
    await _launch(url)
    DBOS.destroy()


async def work(url, sink):
    @DBOS.workflow(name="send")
    async def _(chat, text):
        await send(sink, chat, text)

    await _launch(url)
    await asyncio.Event().wait()


@asynccontextmanager
async def producer(url):
    client = DBOSClient(system_database_url=_address(url))
    options = {"queue_name": "send", "workflow_name": "send", "app_version": "1"}
    yield lambda chat, text: client.enqueue_async(options, chat, text)
    client.destroy()
