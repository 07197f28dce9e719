"""Markdown's blocks, laid out as the lines and spans of a chat message."""

import re
from collections.abc import Sequence
from itertools import chain
from typing import Any

from postgate.domain.content import Content
from postgate.domain.markdown_dialect import Event, fence_at, read, shielded, surviving_panics
from postgate.domain.markdown_inline import Writer, starts_text
from postgate.domain.markdown_stand_ins import restored
from postgate.domain.markdown_tables import COLUMN_GAP, Cell, aligned, read_rows

_BULLET = "•"
_RULE = "─" * 10
_MAX_INDENT = 40  # every line repeats it, so deeper lists are not indented further
_LANGUAGE = re.compile(r"[A-Za-z0-9][A-Za-z0-9_+#.-]{0,31}(?!\S)")
_BEFORE_BLANK_LINE = re.compile(rb"\n(?=([ \t>]*+)\n)")
# After a tab, the parser lets an item start a little early.
_ITEM = re.compile(rb"[\s>]*+(\d+[.)])?")


def lay_out(source: str) -> Content:
    with surviving_panics():
        content = _Page(shielded(source)).filled()
        if content.text:  # an answer that is all marks, such as "#", was meant literally
            return content
    return Content(source.strip())


class _Page(Writer):
    """Blocks follow one another as closely as they do in the source."""

    def __init__(self, source: bytes) -> None:
        super().__init__()
        self._source = source
        self._events = read(source)
        # Where the lines that follow a blank one start, the nearest last.
        self._spaced = [blank.end(1) + 1 for blank in _BEFORE_BLANK_LINE.finditer(source)][::-1]
        self._indents: list[str] = []
        self._quotes = 0
        self._quote_waits = False  # its span starts with its first text
        self._after_marker = False
        self._gap = "\n"

    def filled(self) -> Content:
        for found in self._events:
            event, place = found
            if starts_text(event):  # the items of a tight list have no paragraphs
                self._note_gap(place["start"])
                self._start_text()
                event, place = self._text(found)
            if event == "Rule":
                self._note_gap(place["start"])
                self._start_text()
                self.write(_RULE)
            elif "Start" in event:
                self._open_block(event["Start"], place["start"], place["end"])
            elif event["End"] == "Item":
                self._close_item()
            elif "BlockQuote" in event["End"]:
                self._close_quote()
        return self.content()

    def _text(self, first: Event) -> Event:
        following = self.inline(chain((first,), self._events), self._source)
        assert following, "text is always inside a block"
        return following

    def _open_block(self, tag: Any, start: int, end: int) -> None:
        if tag == "Item":
            item = _ITEM.match(self._source, start)
            assert item
            self._note_gap(item.end())
            self._open_item(item[1].decode() if item[1] else _BULLET)
            return
        self._note_gap(start)
        if tag == "Paragraph":
            self._start_text()
            self.inline(self._events, self._source)
        elif "Heading" in tag:
            self._start_text()
            self.open("bold")
            self.inline(self._events, self._source)
            self.close()
        elif "BlockQuote" in tag:
            self._open_quote()
        elif "CodeBlock" in tag:
            is_fenced = tag["CodeBlock"] != "Indented"
            self._code_block(fence_at(self._source, start)[1] if is_fenced else "", end)
        elif "Table" in tag:
            self._table(read_rows(self._events, self._source), tag["Table"])

    def _note_gap(self, start: int) -> None:
        while self._spaced and self._spaced[-1] <= start:
            self._spaced.pop()
            self._gap = "\n\n"

    def _start_line(self) -> None:
        if self.length:
            self.write("\n" if self._after_marker else self._gap)
        if self._quote_waits:
            self.open("quote")
        self._gap = "\n"
        self._after_marker = self._quote_waits = False

    def _start_text(self) -> None:
        if self._after_marker and not self._quote_waits:
            self.write(" ")
            self._gap = "\n"
            self._after_marker = False
        else:
            self._start_line()
            if self.indent:
                self.write(self.indent)

    def _open_item(self, marker: str) -> None:
        self._start_text()
        self.write(marker)
        self._after_marker = True
        self._indents.append(self.indent)
        if len(self.indent) < _MAX_INDENT:
            self.indent += " " * (len(marker) + 1)

    def _close_item(self) -> None:
        self.indent = self._indents.pop()
        self._after_marker = False

    def _open_quote(self) -> None:
        self._indents.append(self.indent)
        self._quotes += 1
        if self._quotes == 1:
            self._quote_waits = True
            self.indent = ""
        else:  # quote spans cannot nest
            self.indent += "> "

    def _close_quote(self) -> None:
        self.indent = self._indents.pop()
        self._quotes -= 1
        if self._quotes == 0:
            if not self._quote_waits:
                self.close()
            self._quote_waits = False

    def _code_block(self, info: str, end: int) -> None:
        code = ""
        while "Text" in (event := next(self._events)[0]):
            code += event["Text"]
        self._code(restored(code), info)
        while self._spaced and self._spaced[-1] < end:  # these blank lines were code
            self._spaced.pop()

    def _code(self, code: str, info: str) -> None:
        code = code.rstrip().lstrip("\n")
        named = _LANGUAGE.match(info) if code else None
        language = named[0] if named else ""
        if caption := info.removeprefix(language).strip():
            self._start_text()
            self.write(caption)
        if code:
            self._start_line()
            self.styled(code, "pre", language)

    def _table(self, rows: list[list[Cell]], alignments: Sequence[str]) -> None:
        if grid := aligned([[_unformatted(cell) for cell in row] for row in rows], alignments):
            self._code(grid, "")
            return
        self._start_text()
        self.open("bold")
        self._row(rows[0])
        self.close()
        for row in rows[1:]:
            self._start_text()
            self._row(row)

    def _row(self, cells: list[Cell]) -> None:
        for column, cell in enumerate(cells):
            if column:
                self.write(COLUMN_GAP)
            self.inline(*cell)


def _unformatted(cell: Cell) -> str:
    """A cell's words, with the addresses that `pre` cannot hold as links."""
    events, source = cell
    if len(events) == 1:  # plain text, or code
        [text] = events[0][0].values()
        return restored(text)
    writer = Writer(links=False)
    writer.inline(events, source)
    return writer.content().text
