import pytest

from tests.sites import open_sites


@pytest.fixture
async def sites(database_url, tmp_path):
    async with open_sites(database_url, tmp_path) as opened:
        yield opened
