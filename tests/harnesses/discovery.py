"""Finds the harnesses: tests/harnesses/NAME.py holds platform NAME's, the usual one first."""

import inspect
from importlib import import_module
from pathlib import Path

from postgate.testing.conformance import Harness

PLATFORMS = sorted(
    path.stem for path in Path(__file__).parent.glob("[a-z]*.py") if path.stem != "discovery"
)


def harnesses_of(platform):
    module = import_module(f"tests.harnesses.{platform}")
    return [
        value
        for value in vars(module).values()
        if inspect.isclass(value)
        and issubclass(value, Harness)
        and value.__module__ == module.__name__
        and not inspect.isabstract(value)
    ]
