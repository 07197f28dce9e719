"""Printing. What people, agents and platforms wrote is shown as text, and never obeyed."""

import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from functools import cache

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from postgate.projections.export import json_line

Cell = str | Text

# Control characters, and those that reorder or break a line.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_COLOURS = {
    "green": ("delivered", "answered", "ok"),
    "yellow": ("waiting", "in_doubt", "paused", "warning"),
    "red": ("failed", "expired", "problem"),
    "dim": ("cancelled", "silent", "stopped"),
}
REPORT_EVERY_S = 5.0  # where there is no terminal to draw a bar on


@cache
def _console() -> Console:
    return Console(markup=False, emoji=False, highlight=False, soft_wrap=True)


def safe(text: str) -> str:
    return _UNSAFE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def plain(text: str, style: str = "") -> Text:
    """On one line, so that it cannot pass for a line of ours."""
    return Text(safe(re.sub(r"[\n\t]+", " ", text)), style)


def marked(state: str) -> Text:
    return plain(state, next((colour for colour, of in _COLOURS.items() if state in of), ""))


def say(*cells: Cell, cut: bool = False) -> None:
    """One line. On a terminal, `cut` keeps it to the width."""
    line = Text.assemble(*(cell if isinstance(cell, Text) else plain(cell) for cell in cells))
    line.rstrip()
    if not _console().is_terminal:
        print(line.plain, flush=True)
        return
    if cut:
        line.truncate(_console().width, overflow="ellipsis")
    _console().print(line)


def quote(text: str, indent: int = 2) -> None:
    for line in text.split("\n"):
        say(Text(" " * indent + "│ ", "dim"), Text(safe(line)))


def table(heading: Sequence[str], rows: Iterable[Sequence[Cell]], *, cut: bool = False) -> None:
    """One line a row, whatever the width, so that ids can be copied and lines filtered."""
    lines = [[Text(name.upper(), "bold") for name in heading]]
    lines += ([cell if isinstance(cell, Text) else plain(cell) for cell in row] for row in rows)
    widths = [max(cell_len(cell.plain) for cell in column) for column in zip(*lines, strict=True)]
    for line in lines:
        for cell, width in zip(line, widths, strict=True):
            cell.pad_right(width + 2 - cell.cell_len)
        say(*line, cut=cut)


def say_json(value: object) -> None:
    print(json_line(value), end="", flush=True)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def clock_time(at: datetime) -> str:
    return f"{at.astimezone():%H:%M:%S.%f}"[:-3]


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[int, int | None], None]]:
    """On standard error: a bar on a terminal, and otherwise a line now and then."""
    from rich.progress import Progress

    console, reported_at = Console(stderr=True), time.monotonic()
    hidden = not console.is_terminal
    with Progress(console=console, transient=True, redirect_stdout=False, disable=hidden) as bar:
        task = bar.add_task(label, total=None)

        def advance(done: int, total: int | None) -> None:
            nonlocal reported_at
            words = f"{label}: {done:,}" + ("" if total is None else f" of {total:,}")
            bar.update(task, completed=done, total=total, description=words)
            if hidden and time.monotonic() > reported_at + REPORT_EVERY_S:
                print(words, file=sys.stderr)
                reported_at = time.monotonic()

        yield advance
