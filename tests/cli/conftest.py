import pytest

from tests.commands import Commands


@pytest.fixture
def postgate(tmp_path):
    return Commands(tmp_path)
