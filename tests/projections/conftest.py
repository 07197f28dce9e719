import pytest


@pytest.fixture
def database(log):
    return log.database
