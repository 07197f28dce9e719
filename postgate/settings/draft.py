"""Settings as they were written: merged, with where each came from and what is wrong with it."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from postgate.domain.errors import Misconfigured

Key = tuple[str | int, ...]

MAX_PROBLEMS = 30
NO_BREAK_SPACE = "has a no-break space, as in text copied from a page; type a plain one"


class Bare(str):
    """Text written without quotes. Only the setting's type can tell whether 123 is a number."""

    __slots__ = ()


BLANK = Bare("")  # a key with nothing after its colon


class Origin(NamedTuple):
    label: str
    folder: Path = Path()  # what a relative path is relative to


class Draft:
    def __init__(self) -> None:
        self.data: dict[str, Any] = {}
        self.origins: dict[Key, Origin] = {}
        self.problems: dict[Key, str] = {}
        self._blamed: set[Key] = set()

    def merge(self, key: Key, value: object, origin: Origin) -> None:
        """Sections merge, anything else replaces, and None changes nothing."""
        if isinstance(value, Mapping) and (value or not key):
            for name, item in value.items():
                self.merge((*key, str(name)), item, origin)
            return
        section = self.data
        for depth, name in enumerate(map(str, key[:-1]), 1):
            if not isinstance(section.get(name), dict):
                section[name] = {}
                self.origins[key[:depth]] = origin
            section = section[name]
        name = str(key[-1])
        if section.get(name) is not None and (value is None or value == {}):
            return
        if isinstance(section.get(name), list | dict):
            self.origins = {k: v for k, v in self.origins.items() if k[: len(key)] != key}
        section[name] = {} if isinstance(value, Mapping) else value
        self.origins[key] = origin

    def origin(self, key: Key) -> Origin:
        """That of the key itself, or else of the nearest section around it."""
        while key and key not in self.origins:
            key = key[:-1]
        return self.origins.get(key, Origin(""))

    def complain(self, key: Key, problem: str) -> None:
        """Only the first problem at or under a key counts: the others follow from it."""
        if key not in self._blamed:
            self.problems[key] = problem
            self._blamed.update(key[:depth] for depth in range(len(key) + 1))

    def excuse(self, key: Key) -> None:
        """Whatever is wrong with it follows from a problem elsewhere."""
        self._blamed.add(key)

    def raise_problems(self) -> None:
        if not self.problems:
            return
        count = len(self.problems)
        lines = [self._line(key) for key in list(self.problems)[:MAX_PROBLEMS]]
        if count > MAX_PROBLEMS:
            lines.append(f"and {count - MAX_PROBLEMS} more")
        heading = "A setting is wrong:" if count == 1 else f"{count} settings are wrong:"
        raise Misconfigured("\n  ".join([heading, *lines]))

    def _line(self, key: Key) -> str:
        label = self.origin(key).label
        name = "".join(f"[{part}]" if isinstance(part, int) else f".{shown(part)}" for part in key)
        return f"{name[1:]}{f' ({label})' if label else ''}: {self.problems[key]}"


def shown(name: str) -> str:
    """A name, cut where a value may have run into it, as in `token:123` or `token=123`."""
    start = re.split(r"(?<=[\w-])[^\w-]", name, maxsplit=1)[0][:40]
    return repr(start)[1:-1] + ("" if start == name else "...")
