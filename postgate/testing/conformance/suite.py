"""Turns the checks into tests, each for the platforms that it applies to."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any, ClassVar

import pytest

from postgate.testing.conformance.checks import evidence, files, receiving, sending
from postgate.testing.conformance.checks.needs import Check, traits_of
from postgate.testing.conformance.harness import Harness
from postgate.testing.conformance.stage import open_stage

CHECKS = {
    name: check
    for module in (receiving, sending, evidence, files)
    for name, check in vars(module).items()
    if isinstance(check, Check)
}


class Conformance:
    """Subclass it under a name that begins with Test, and list `harnesses`."""

    harnesses: ClassVar[Sequence[type[Harness]]]
    pytestmark: ClassVar = [pytest.mark.anyio]

    def __init_subclass__(cls) -> None:
        traits = {harness: traits_of(harness) for harness in cls.harnesses}
        for name, check in CHECKS.items():
            if able := [harness for harness in traits if check.needs <= traits[harness]]:
                for_each = pytest.mark.parametrize("harness", able, ids=_name)
                setattr(cls, f"test_{name}", for_each(_as_test(check)))

    @pytest.fixture
    def anyio_backend(self) -> str:
        return "asyncio"


def _name(harness: type[Harness]) -> str:
    return harness.__name__.removesuffix("Harness").lower()


def _as_test(check: Check) -> Callable[..., Awaitable[None]]:
    async def test(self: Any, harness: type[Harness]) -> None:
        async with open_stage(harness) as stage:
            await check.run(stage)

    return test
