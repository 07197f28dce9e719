import json
import uuid
from contextlib import asynccontextmanager
from datetime import datetime, timedelta
from inspect import isawaitable

import anyio
import psycopg
import pytest
import sqlalchemy
from psycopg import errors
from psycopg.rows import dict_row
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
from sqlalchemy.orm import Session

from postgate import BadRequest, KeyConflict, UnknownTarget, enqueue, enqueue_async
from tests.stage import until


def engine_options(url):
    return {
        "url": "postgresql+psycopg://",
        "connect_args": psycopg.conninfo.conninfo_to_dict(url),
        "poolclass": sqlalchemy.NullPool,
    }


def by_sql(connection, *arguments):
    return connection.execute("SELECT postgate.send(%s, %s)", arguments).fetchone()[0]


def sync_engine(url):
    return sqlalchemy.create_engine(**engine_options(url))


def async_engine(url):
    return create_async_engine(**engine_options(url))


WAYS = {
    "psycopg": (enqueue, lambda url: psycopg.connect(url, row_factory=dict_row)),
    "psycopg async": (enqueue_async, psycopg.AsyncConnection.connect),
    "connection": (enqueue, lambda url: sync_engine(url).connect()),
    "connection async": (enqueue_async, lambda url: async_engine(url).connect()),
    "session": (enqueue, lambda url: Session(sync_engine(url))),
    "session async": (enqueue_async, lambda url: AsyncSession(async_engine(url))),
    "sql": (by_sql, psycopg.connect),
}


async def done(result):
    return await result if isawaitable(result) else result


@asynccontextmanager
async def closing(connecting):
    connection = await done(connecting)
    try:
        yield connection
    finally:
        await done(connection.close())


@pytest.fixture
async def gateway(stage):
    stage.telegram.chat(101)
    return await stage.start()


@pytest.fixture
def connection(gateway, database_url):
    with psycopg.connect(database_url) as opened:
        yield opened


@pytest.mark.parametrize("way", WAYS)
async def test_a_message_goes_out_if_and_only_if_its_transaction_commits(stage, gateway, way):
    send, connect = WAYS[way]
    async with closing(connect(stage.database_url)) as connection:
        await done(send(connection, "tg:101", "rolled back"))
        await done(connection.rollback())
        id = await done(send(connection, "tg:101", "100% 'paid' :now"))
        await gateway.client.send("tg:101", "meanwhile")
        await stage.shows(101, "meanwhile")
        await done(connection.commit())
    assert (await gateway.client.verdict(id, wait_s=20)).delivered
    assert stage.telegram.texts(101) == ["meanwhile", "100% 'paid' :now"]


async def test_an_open_transaction_holds_up_only_those_who_use_its_key(stage, gateway, connection):
    ids = [enqueue(connection, "tg:101", "slow", key="k")]

    async def send(text, key):
        ids.append(await gateway.client.send("tg:101", text, key=key))

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(send, "slow", "k")
        tasks.start_soon(send, "quick", "other")
        await stage.shows(101, "quick")
        stage.telegram.say(101, "hi")
        await stage.delivered()
        assert len(ids) == 2
        connection.commit()
    await stage.sees(101, "slow")
    await stage.settled()
    assert (ids[2], stage.telegram.texts(101).count("slow")) == (ids[0], 1)


async def test_a_key_is_free_again_after_a_rollback(stage, gateway, connection):
    enqueue(connection, "tg:101", "first thought", key="k")
    connection.rollback()
    await gateway.client.send("tg:101", "second thought", key="k")
    await stage.shows(101, "second thought")


async def test_late_commits_are_not_passed_over_and_each_keeps_its_order(stage, connection):
    for text in ("a1", "a2", "a3"):
        enqueue(connection, "tg:101", text)
    with psycopg.connect(stage.database_url) as later:
        for text in ("b1", "b2"):
            enqueue(later, "tg:101", text)
    await stage.shows(101, "b1", "b2")
    await until(lambda: not stage.sql("SELECT 1 FROM postgate.requests"))
    connection.commit()
    await stage.shows(101, "b1", "b2", "a1", "a2", "a3")


async def test_a_refusal_leaves_the_transaction_usable(stage, connection):
    id = enqueue(connection, "tg:101", "draft", key="k")
    for error, to, options in [
        (KeyConflict, "tg:101", {"key": "k"}),
        (UnknownTarget, "gt:101", {}),
        (UnknownTarget, "tg:101", {"tenant": "acme"}),
        (UnknownTarget, "tg:202", {"revises": id}),
        (BadRequest, "tg:101", {"revises": id, "at": timedelta(hours=1)}),
        (BadRequest, "tg:101", {"at": datetime(2030, 1, 31)}),
        (BadRequest, "tg:101", {"at": timedelta.max}),
        (BadRequest, "tg:101", {"thread": "\0"}),
    ]:
        with pytest.raises(error):
            enqueue(connection, to, "refused", **options)
    assert enqueue(connection, "tg:101", "kept", revises=id) == id
    connection.commit()
    await stage.shows(101, "kept")


async def test_sql_schedules_revises_and_raises_errors_by_code(stage, gateway):
    call = "SELECT postgate.send('tg:101', %s, key => 'k', at => now() + interval '1 hour')"
    [(id,)] = stage.sql(call, "draft")
    stage.sql("SELECT postgate.revise(%s, 'final')", id)
    for error, arguments in [
        (errors.UniqueViolation, "'tg:101', 'other', 'k'"),
        (errors.UndefinedObject, "'gt:101', 'hello'"),
        (errors.InvalidParameterValue, "'tg:101', NULL"),
        (errors.InvalidParameterValue, "NULL, 'hello'"),
        (errors.InvalidParameterValue, "'tg:101', 'hello', at => 'infinity'"),
    ]:
        with pytest.raises(error):
            stage.sql(f"SELECT postgate.send({arguments})")
    stage.sql("SELECT postgate.send('tg:101', 'now')")
    await stage.shows(101, "now")
    stage.pass_time(3600)
    await stage.shows(101, "now", "final")


@pytest.fixture
def role(stage, connection):
    name = f"app_{uuid.uuid4().hex}"
    stage.sql(f"CREATE ROLE {name}; GRANT USAGE ON SCHEMA postgate TO {name}")
    connection.autocommit = True
    connection.execute(f"SET ROLE {name}")
    yield name
    stage.sql(f"DROP OWNED BY {name}; DROP ROLE {name}")


async def test_one_grant_lets_a_role_send_and_do_nothing_else(stage, connection, role):
    with pytest.raises(errors.InsufficientPrivilege):
        by_sql(connection, "tg:101", "not granted")
    stage.sql(f"GRANT EXECUTE ON FUNCTION postgate.try_send TO {role}")
    by_sql(connection, "tg:101", "by SQL")
    enqueue(connection, "tg:101", "from Python", key="k")
    with_files = json.dumps({"to": "tg:101", "text": "no files", "files": ["malformed"]})
    connection.execute("SELECT postgate.try_send(%s)", [with_files])
    for statement in (
        "SELECT FROM postgate.contents",
        "SELECT FROM postgate.posts",
        "DELETE FROM postgate.requests",
        """SELECT postgate.add_requests('[{"to": "tg:101", "text": "directly"}]')""",
    ):
        with pytest.raises(errors.InsufficientPrivilege):
            connection.execute(statement)
    await stage.shows(101, "by SQL", "from Python", "no files")
