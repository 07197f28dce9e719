import pytest

from postgate.app import open_log
from postgate.settings import parse_settings


@pytest.fixture
async def log(database_url):
    async with open_log(parse_settings({"database_url": database_url})) as opened:
        yield opened


@pytest.fixture
def database(log):
    return log.database
