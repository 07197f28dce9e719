"""Every platform passes the kit. `-k NAME` selects one."""

from contextlib import suppress

import pytest

from postgate.testing.conformance import Conformance
from postgate.testing.conformance.checks.needs import traits_of
from tests.harnesses.discovery import PLATFORMS, harnesses_of


def loadable():
    # One that is broken fails its own test below, and keeps no other platform from running.
    for platform in PLATFORMS:
        with suppress(Exception):
            yield from [harness for harness in harnesses_of(platform) if traits_of(harness)]


class TestKit(Conformance):
    harnesses = tuple(loadable())


@pytest.mark.parametrize("platform", PLATFORMS)
def test_the_harness_loads_and_says_what_it_was_tested_against(platform):
    harnesses = harnesses_of(platform)
    assert harnesses
    for harness in harnesses:
        assert traits_of(harness)
        assert harness.tested_against
        assert harness().settings()["platform"] == platform
