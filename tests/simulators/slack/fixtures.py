import pytest

from postgate.testing.conformance import open_stage
from postgate.testing.conformance.proxy import Fault
from tests.harnesses.slack import SlackHarness


class ThreadedHarness(SlackHarness):
    def settings(self):
        return super().settings() | {"threads": True}


@pytest.fixture
async def stage():
    """An adapter with the default settings, listening and caught up."""
    async with open_stage(ThreadedHarness) as stage:
        await stage.until(lambda: stage.inbox.cursor, "the first cursor")
        yield stage


@pytest.fixture
def sim(stage):
    return stage.harness.sim


def calling(method):
    return lambda request: request.path.endswith(method)


def answer(stage, method, reply, *, applied=False):
    """The next call of this method gets this reply."""
    stage.harness.proxy.inject(Fault(applied, reply), when=calling(method))
