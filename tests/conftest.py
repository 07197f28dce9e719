import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
from alembic import command

from postgate.app import open_log
from postgate.settings import parse_settings
from postgate.store import embedded
from postgate.store.schema import alembic_config
from tests.postgres import create_database, drop_database
from tests.stage import open_stage


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="session")
def postgres():
    """The URL of a real server. Each xdist worker has its own."""
    if docker_answers():
        from testcontainers.community.postgres import PostgresContainer

        container = PostgresContainer("postgres:15", driver=None)
        with container.with_command("postgres -c max_connections=200"):
            yield container.get_connection_url()
    else:
        with reachable_folder() as home:
            yield embedded.ensure_running(home)


@pytest.fixture
def empty_database_url(postgres):
    url = create_database(postgres)
    yield url
    drop_database(url)


@pytest.fixture(scope="session")
def migrated_template(postgres):
    url = create_database(postgres)
    command.upgrade(alembic_config(url), "head")
    yield url
    drop_database(url)


@pytest.fixture
def database_url(postgres, migrated_template):
    """A fresh database with postgate's schema."""
    url = create_database(postgres, migrated_template)
    yield url
    drop_database(url)


@pytest.fixture
async def log(database_url):
    async with open_log(parse_settings({"database_url": database_url})) as opened:
        yield opened


@pytest.fixture
async def stage(database_url):
    async with open_stage(database_url) as opened:
        yield opened


@pytest.fixture
def reachable_tmp():
    """Like tmp_path, but usable as a `home` by root too. Servers under it are stopped."""
    with reachable_folder() as folder:
        yield folder


@contextmanager
def reachable_folder():
    # TMPDIR may lie in a folder that is closed to the server's account.
    with tempfile.TemporaryDirectory(prefix="postgate-test-", dir="/tmp") as name:
        folder = Path(name).resolve()
        folder.chmod(0o711)
        try:
            yield folder
        finally:
            for marker in list(folder.rglob("postgres/PG_VERSION")):
                embedded.stop(marker.parent.parent)


def docker_answers():
    import docker

    try:
        with closing(docker.from_env(timeout=5)) as client:
            return client.ping()
    except (docker.errors.DockerException, OSError):
        return False
