import shutil
import subprocess
import sys
from pathlib import Path

import anyio
import psycopg
import pytest
from alembic import command

from postgate import migrations
from postgate.store.schema import alembic_config
from tests.commands import Commands

CHECKOUT = Path(__file__).parents[2]


def revision(url):
    with psycopg.connect(url) as connection:
        assert connection.execute("TABLE postgate.turns").fetchall() == []
        return connection.execute("TABLE postgate.alembic_version").fetchall()


@pytest.fixture
def postgate(tmp_path, empty_database_url):
    commands = Commands(tmp_path)
    commands.env["POSTGATE_DATABASE_URL"] = empty_database_url
    return commands


def test_the_tables_and_the_migrations_agree(database_url):
    command.check(alembic_config(database_url))


def test_the_comparison_notices_a_difference(database_url):
    with psycopg.connect(database_url) as connection:
        connection.execute("DROP INDEX postgate.posts_by_time")
    with pytest.raises(Exception, match="posts_by_time"):
        command.check(alembic_config(database_url))


@pytest.mark.skipif(not shutil.which("psql"), reason="needs psql")
async def test_the_printed_sql_applies_with_psql(postgate, empty_database_url):
    script = (await postgate("migrate", "--sql")).out
    psql = ["psql", "-qX", "-v", "ON_ERROR_STOP=1", empty_database_url]
    await anyio.run_process(psql, input=script.encode())
    assert revision(empty_database_url) == [(migrations.newest_revision(),)]
    assert (await postgate("audit", "list")).code == 0


def test_plain_alembic_works_in_a_checkout(postgate, empty_database_url):
    upgrade = [sys.executable, "-m", "alembic", "-c", CHECKOUT / "alembic.ini", "upgrade", "head"]
    subprocess.run(upgrade, cwd=CHECKOUT, env=postgate.env, check=True)
    assert revision(empty_database_url) == [(migrations.newest_revision(),)]


async def test_processes_that_start_together_migrate_one_after_the_other(
    postgate, empty_database_url
):
    ran = []

    async def migrate():
        ran.append(await postgate("migrate"))

    async with anyio.create_task_group() as tasks:
        for _ in range(4):
            tasks.start_soon(migrate)
    assert [(each.code, each.err) for each in ran] == [(0, "")] * 4
    assert revision(empty_database_url) == [(migrations.newest_revision(),)]
