"""Tables as columns of monospaced text."""

from itertools import zip_longest

from rich.cells import cell_len

COLUMN_GAP = " | "
_MAX_GROWTH = 3  # how many times longer padding may make a table
_SMALL_TABLE = 500  # characters; below this, growth does not matter


def aligned(rows: list[list[str]], ruler: list[str]) -> str | None:
    """The rows as a grid, or None if it would be mostly padding. `ruler` is the `:--|--:` row."""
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
                widths, zip_longest(row, ruler, fillvalue=""), strict=False
            )
        ).rstrip()
        for row in rows
    )
    return "\n".join([header, "-+-".join("-" * width for width in widths), *body])


def _padded(cell: str, width: int, alignment: str) -> str:
    spare = width - _width(cell)
    left = 0
    if alignment.endswith(":"):
        left = spare // 2 if alignment.startswith(":") else spare
    return " " * left + cell + " " * (spare - left)


def _width(cell: str) -> int:
    return len(cell) if cell.isascii() else cell_len(cell)
