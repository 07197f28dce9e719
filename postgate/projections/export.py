"""Posts, turns or attempts as CSV or JSON Lines, oldest first, in pieces."""

import csv
import io
import re
from collections.abc import AsyncIterator, Iterable, Sequence
from datetime import UTC, datetime
from typing import Literal

import msgspec

from postgate.projections import listing
from postgate.projections.filters import Filter
from postgate.projections.views import AttemptInfo, PostInfo, TurnInfo
from postgate.store.database import Database

What = Literal["posts", "turns", "attempts"]
Format = Literal["csv", "jsonl"]

_ROWS: dict[What, type[msgspec.Struct]] = {
    "posts": PostInfo,
    "turns": TurnInfo,
    "attempts": AttemptInfo,
}
# JSON leaves these as they are, but a terminal obeys some, and a line reader splits at others.
_RAW_IN_JSON = re.compile("[\x7f-\x9f\u2028\u2029]")
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f]")
# Some spreadsheets split at semicolons, so a cell may begin after one too.
_FORMULA = re.compile(r"(?:^|(?<=;))(?=[\s\"]*[=+\-@＝＋－＠])(?!-\d+$)")


async def export(
    database: Database, tenant: str | None, what: What, where: Filter, format: Format
) -> AsyncIterator[str]:
    """The first piece comes only once the filter has proved valid."""
    heading = _csv([_ROWS[what].__struct_fields__]) if format == "csv" else ""
    async for rows in _pages(database, tenant, what, where):
        if format == "csv":
            yield heading + _csv(map(_cell, msgspec.structs.astuple(row)) for row in rows)
            heading = ""
        else:
            yield "".join(map(json_line, rows))


def json_line(value: object) -> str:
    line = msgspec.json.encode(value).decode()
    return _RAW_IN_JSON.sub(lambda raw: f"\\u{ord(raw[0]):04x}", line) + "\n"


async def _pages(
    database: Database, tenant: str | None, what: What, where: Filter
) -> AsyncIterator[Sequence[msgspec.Struct]]:
    source = listing.turns if what == "turns" else listing.posts
    async for rows in source.pages(database, tenant, where, oldest_first=True):
        if what == "attempts":
            yield await listing.attempts_of(database, tenant, [row.id for row in rows])
        else:
            yield rows


def _csv(rows: Iterable[Iterable[object]]) -> str:
    output = io.StringIO()
    csv.writer(output).writerows(rows)
    return output.getvalue()


def _cell(value: object) -> object:
    """An apostrophe keeps a spreadsheet from running text as a formula."""
    match value:
        case str():
            return _FORMULA.sub("'", _CONTROLS.sub(" ", value))
        case list():
            return _cell(" ".join(value))
        case datetime():
            return value.astimezone(UTC).isoformat(timespec="milliseconds")
        case bool():
            return str(value).lower()
    return value
