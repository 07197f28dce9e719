import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from postgate.store import embedded
from tests.postgres import create_database, drop_database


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
