"""Tables as columns of monospaced text."""

import re
from collections.abc import Iterator, Sequence
from itertools import zip_longest

from postgate.domain.markdown_dialect import PIPE_IN_PATTERN, Event, read

# A cell's inline events, and the source whose bytes they count.
Cell = tuple[list[Event], bytes]

COLUMN_GAP = " | "
_MAX_GROWTH = 3  # how many times longer padding may make a table
_SMALL_TABLE = 500  # characters; below this, growth does not matter

_BORDER = re.compile(rb"\|(?<!\\\|)")
_CELL_END = {"End": "TableCell"}


def read_rows(events: Iterator[Event], source: bytes) -> list[list[Cell]]:
    """The rest of a table. Each row has the cells that were written, however many those are."""
    rows = []
    for event, place in events:
        if "End" in event:
            break
        row, read_to = _read_row(events, source, place["end"])
        surplus = source[read_to : place["end"]].strip()
        rows.append(row + _read_surplus(surplus) if len(surplus) > 1 else row)
    return rows


def _read_row(events: Iterator[Event], source: bytes, end: int) -> tuple[list[Cell], int]:
    """A row's cells, without those that the parser made up, and where the last of them ends."""
    cells = []
    read_to = end
    for event, place in events:
        if "End" in event:
            break
        inside = []
        while (found := next(events))[0] != _CELL_END:
            inside.append(found)
        if place["start"] < end:
            cells.append((_with_bare_pipes(inside), source))
            read_to = place["end"]
    return cells, read_to


def _read_surplus(cells: bytes) -> list[Cell]:
    """The parser drops cells that have no heading, so they are read as a table of their own."""
    columns = len(_BORDER.findall(cells.removesuffix(b"|"))) or 1
    source = b"|a" * columns + b"\n" + b"|-" * columns + b"\n" + cells
    events = read(source)
    next(events)
    return [cell for row in read_rows(events, source)[1:] for cell in row]


def _with_bare_pipes(events: list[Event]) -> list[Event]:
    """In a table even a pattern has to escape its pipes, so that backslash is not its own."""
    for event, _ in events:
        for kind in ("Text", "Code"):
            if kind in event:
                event[kind] = event[kind].replace(PIPE_IN_PATTERN, "|")
    return events


def aligned(rows: list[list[str]], alignments: Sequence[str]) -> str | None:
    """The rows as a grid, or None if it would be mostly padding."""
    widths = [1] * max(map(len, rows))
    unpadded = 0
    for row in rows:
        for column, cell in enumerate(row):
            width = _width(cell)
            widths[column] = max(widths[column], width)
            unpadded += width + len(COLUMN_GAP)
    padded = len(rows) * (sum(widths) + len(COLUMN_GAP) * len(widths))
    if padded > max(_SMALL_TABLE, _MAX_GROWTH * unpadded):
        return None
    header, *body = (
        COLUMN_GAP.join(
            _padded(cell, width, alignment)
            for width, (cell, alignment) in zip(
                widths, zip_longest(row, alignments, fillvalue=""), strict=False
            )
        ).rstrip()
        for row in rows
    )
    return "\n".join([header, "-+-".join("-" * width for width in widths), *body])


def _padded(cell: str, width: int, alignment: str) -> str:
    spare = width - _width(cell)
    left = spare if alignment == "Right" else spare // 2 if alignment == "Center" else 0
    return " " * left + cell + " " * (spare - left)


def _width(cell: str) -> int:
    if cell.isascii():
        return len(cell)
    from rich.cells import cell_len  # slower to load than the parser

    return cell_len(cell)
