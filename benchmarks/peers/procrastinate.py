from contextlib import asynccontextmanager

from procrastinate import App, PsycopgConnector

from benchmarks.peers import send

UNFINISHED = "SELECT count(*) FROM procrastinate_jobs WHERE status IN ('todo', 'doing')"


def _app(url):
    return App(connector=PsycopgConnector(conninfo=url, min_size=4, max_size=4)).open_async()


async def prepare(url):
    async with _app(url) as app:
        await app.schema_manager.apply_schema_async()


async def work(url, sink):
    async with _app(url) as app:

        @app.task(name="send")
        async def _(chat, text):
            await send(sink, chat, text)

        await app.run_worker_async(concurrency=16, delete_jobs="always")


@asynccontextmanager
async def producer(url):
    async with _app(url) as app:
        task = app.configure_task("send")
        yield lambda chat, text: task.defer_async(chat=chat, text=text)
