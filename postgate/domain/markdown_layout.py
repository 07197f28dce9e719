"""Markdown's blocks and inline marks, laid out as the lines and spans of a chat message."""

import re
from collections.abc import Sequence

from markdown_it.token import Token

from postgate.domain.content import Content, Span, Style
from postgate.domain.markdown_dialect import read_blocks, read_inline
from postgate.domain.markdown_tables import COLUMN_GAP, aligned

_BULLET = "•"
_RULE = "─" * 10
_EMPHASIS: dict[str, Style] = {"strong": "bold", "em": "italic", "s": "strike"}
_INLINE_SYNTAX = re.compile(r"[\n\\`*_~\[<&]")
_LANGUAGE = re.compile(r"[A-Za-z0-9][A-Za-z0-9_+#.-]{0,31}(?!\S)")


def lay_out(source: str) -> Content:
    page = _Page(source)
    for token in read_blocks(source):
        page.add(token)
    content = page.content()
    # An answer that is all marks, such as "#", was meant literally.
    return content if content.text else Content(source.strip())


class _Writer:
    """Collects text and spans. A style that is already in force is not opened again."""

    def __init__(self, *, links: bool = True) -> None:
        self.indent = ""
        self.length = 0
        self._links = links
        self._pieces: list[str] = []
        self._spans: list[Span | None] = []
        self._open: list[tuple[int, Style, int, str] | None] = []
        self._styles: set[Style] = set()

    def content(self) -> Content:
        return Content("".join(self._pieces), tuple(filter(None, self._spans)))

    def write(self, text: str) -> None:
        self._pieces.append(text)
        self.length += len(text)

    def open(self, style: Style, value: str = "") -> None:
        if style in self._styles:
            self._open.append(None)
            return
        self._styles.add(style)
        self._open.append((len(self._spans), style, self.length, value))
        self._spans.append(None)  # holds its place ahead of the spans inside it

    def close(self) -> None:
        if opened := self._open.pop():
            place, style, start, value = opened
            self._styles.remove(style)
            if self.length > start:
                self._spans[place] = Span(style, start, self.length, value)

    def styled(self, text: str, style: Style, value: str = "") -> None:
        self.open(style, value)
        self.write(text)
        self.close()

    def inline(self, source: str) -> None:
        if _INLINE_SYNTAX.search(source):
            self._tokens(read_inline(source))
        else:
            self.write(source)

    def _tokens(self, tokens: Sequence[Token]) -> None:
        links: list[tuple[Token, int, bool]] = []
        for token in tokens:
            match token.type:
                case "text" | "text_special":
                    self.write(token.content)
                case "softbreak" | "hardbreak":
                    self.write("\n" + self.indent)
                case "code_inline":
                    self.styled(token.content, "code")
                case "link_open":
                    links.append(self._open_link(token))
                case "link_close":
                    self._close_link(*links.pop())
                case "image":
                    link = self._open_link(token)
                    self._tokens(token.children or ())
                    self._close_link(*link)
                case _ if token.nesting > 0:
                    self.open(_EMPHASIS[token.tag])
                case _:
                    self.close()

    def _open_link(self, token: Token) -> tuple[Token, int, bool]:
        address = _address(token)
        is_span = bool(address) and self._links and "link" not in self._styles
        if is_span:
            self.open("link", address)
        elif not address:  # no link at all, but a call such as handlers[0]()
            self.write("![" if token.type == "image" else "[")
        return token, len(self._pieces), is_span

    def _close_link(self, token: Token, first_piece: int, is_span: bool) -> None:
        address = _address(token)
        if not address:
            self.write("]()")
        elif not "".join(self._pieces[first_piece:]).strip():
            self.write(address)
        elif not is_span and token.markup != "autolink":
            self.write(f" ({address})")
        if is_span:
            self.close()
        if title := token.attrs.get("title"):
            self.write(f" ({title})")


def _address(token: Token) -> str:
    return str(token.attrs["src" if token.type == "image" else "href"])


class _Page(_Writer):
    """Blocks follow one another as closely as they do in the source."""

    def __init__(self, source: str) -> None:
        super().__init__()
        self._lines = source.split("\n")
        self._indents: list[str] = []
        self._quotes = 0
        self._quote_waits = False  # its span starts with its first text
        self._after_marker = False
        self._gap = "\n"

    def add(self, token: Token) -> None:
        if token.map and token.map[0] and not self._lines[token.map[0] - 1].strip(" \t>"):
            self._gap = "\n\n"
        match token.type:
            case "paragraph_open":
                self._start_text()
            case "heading_open":
                self._start_text()
                self.open("bold")
            case "heading_close":
                self.close()
            case "inline":
                self.inline(token.content)
                self._gap = "\n"
            case "hr":
                self._start_text()
                self.write(_RULE)
            case "list_item_open":
                self._open_item(token.info + token.markup if token.info else _BULLET)
            case "list_item_close":
                self.indent = self._indents.pop()
                self._after_marker = False
            case "blockquote_open":
                self._open_quote()
            case "blockquote_close":
                self._close_quote()
            case "fence" | "code_block":
                self._code(token.content, token.info.strip())
            case "table":
                self._table(token.meta["rows"], token.meta["ruler"])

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
            self.write(self.indent)

    def _open_item(self, marker: str) -> None:
        self._start_text()
        self.write(marker)
        self._after_marker = True
        self._indents.append(self.indent)
        self.indent += " " * (len(marker) + 1)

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

    def _table(self, rows: list[list[str]], ruler: list[str]) -> None:
        if grid := aligned([[_unformatted(cell) for cell in row] for row in rows], ruler):
            self._code(grid, "")
            return
        self._start_text()
        self.open("bold")
        self._row(rows[0])
        self.close()
        for row in rows[1:]:
            self._start_text()
            self._row(row)

    def _row(self, cells: list[str]) -> None:
        for column, cell in enumerate(cells):
            if column:
                self.write(COLUMN_GAP)
            self.inline(cell)


def _unformatted(cell: str) -> str:
    """A cell's words, with the addresses that `pre` cannot hold as links."""
    if not _INLINE_SYNTAX.search(cell):
        return cell
    writer = _Writer(links=False)
    writer.inline(cell)
    return writer.content().text
