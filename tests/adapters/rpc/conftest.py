from functools import partial

import pytest

from tests.rpc import AGENT, over_socket
from tests.sites import open_sites


@pytest.fixture
async def sites(database_url, tmp_path):
    async with open_sites(database_url, tmp_path) as opened:
        opened.defaults["agents"] = {"main": AGENT}
        opened.start = partial(opened.start, channels={})
        yield opened


@pytest.fixture
async def peer(sites):
    async with over_socket(await sites.start()) as connected:
        yield connected
