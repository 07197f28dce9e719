"""Finds adapters by their entry points, and imports only those that are asked for."""

from functools import cache
from importlib.metadata import EntryPoints, entry_points
from typing import cast

from postgate.domain.agent import Agent
from postgate.domain.errors import Misconfigured
from postgate.domain.platform import Platform


def platform_class(name: str) -> type[Platform]:
    return cast(type[Platform], _load("postgate.platforms", "platform", name))


def agent_class(kind: str) -> type[Agent]:
    return cast(type[Agent], _load("postgate.agents", "kind", kind))


def platform_names() -> list[str]:
    return sorted(_installed("postgate.platforms").names)


def agent_kinds() -> list[str]:
    return sorted(_installed("postgate.agents").names)


@cache
def _installed(group: str) -> EntryPoints:
    return entry_points(group=group)


def _load(group: str, noun: str, name: str) -> object:
    installed = _installed(group)
    if name not in installed.names:
        problem = f"unknown {noun}" if name else "missing"
        raise Misconfigured(f"{problem}; choose one of {', '.join(sorted(installed.names))}")
    try:
        return installed[name].load()
    except ModuleNotFoundError as error:
        raise Misconfigured(
            f"{name} needs the Python module {error.name}, which is not installed"
        ) from None
    except (ImportError, AttributeError) as error:
        raise Misconfigured(f"{name} cannot be loaded: {error}") from None
