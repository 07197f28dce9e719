"""Markdown's inline marks, written out as text and spans."""

from collections.abc import Iterable
from itertools import islice
from typing import Any

from postgate.domain.content import Content, Span, Style
from postgate.domain.markdown_addresses import linkable
from postgate.domain.markdown_dialect import Event
from postgate.domain.markdown_stand_ins import SIGN, restored

_EMPHASIS: dict[str, Style] = {"Strong": "bold", "Emphasis": "italic", "Strikethrough": "strike"}
_LINKS = ("Link", "Image")
_BREAKS = ("SoftBreak", "HardBreak")

# The parser's account of a link, its address if that is safe, its first piece, and if it is a span.
_OpenLink = tuple[dict[str, str], str, int, bool]


def starts_text(event: Any) -> bool:
    if isinstance(event, str):
        return event in _BREAKS
    if tag := event.get("Start"):
        return tag in _EMPHASIS if isinstance(tag, str) else "Link" in tag or "Image" in tag
    return "End" not in event


class Writer:
    """Collects text and spans. A style that is already in force is not opened again."""

    def __init__(self, *, links: bool = True) -> None:
        self.indent = ""
        self.length = 0
        self._shows_links = links
        self._pieces: list[str] = []
        self._spans: list[Span | None] = []
        self._open: list[tuple[int, Style, int, str] | None] = []
        self._styles: set[Style] = set()
        self._links: list[_OpenLink] = []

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
        """Text with no span inside it."""
        start = self.length
        self.write(text)
        if text:
            self._spans.append(Span(style, start, self.length, value))

    def inline(self, events: Iterable[Event], source: bytes) -> Event | None:
        """Write up to the first event that belongs to a block, and return that."""
        previous: Any = None
        for event, place in events:
            if isinstance(event, str):
                if event not in _BREAKS:
                    return event, place
                self.write("\n" + self.indent)
            elif "Text" in event:  # half of all events, so it is spared the calls
                text = event["Text"]
                if SIGN in text:
                    text = restored(text)
                self._pieces.append(text)
                self.length += len(text)
            elif "Code" in event:
                self.styled(restored(event["Code"]), "code")
            elif isinstance(tag := event.get("Start") or event["End"], str):
                if tag in _LINKS:
                    self._close_link(source, place, previous)
                elif tag not in _EMPHASIS:
                    return event, place
                elif "Start" in event:
                    self.open(_EMPHASIS[tag])
                else:
                    self.close()
            elif link := tag.get("Link") or tag.get("Image"):
                self._open_link(link, "![" if "Image" in tag else "[")
            else:
                return event, place
            previous = place
        return None

    def _open_link(self, link: dict[str, str], bracket: str) -> None:
        scheme = "mailto:" if link["link_type"] == "Email" else ""
        address = linkable(scheme + restored(link["dest_url"]))
        is_span = bool(address) and self._shows_links and "link" not in self._styles
        if is_span:
            self.open("link", address)
        elif not address:  # it stays as written, and may be a call such as handlers[0](event)
            self.write(bracket if link["link_type"] == "Inline" else "<")
        self._links.append((link, address, len(self._pieces), is_span))

    def _close_link(self, source: bytes, place: Any, previous: Any) -> None:
        link, address, first_piece, is_span = self._links.pop()
        is_bare = link["link_type"] != "Inline"
        if not address:
            label_end = place["start"] if previous == place else previous["end"]
            target = source[source.find(b"]", label_end, place["end"]) : place["end"]]
            self.write(">" if is_bare else restored(target.decode()))
            return
        label = islice(reversed(self._pieces), len(self._pieces) - first_piece)
        if not any(map(str.strip, label)):
            self.write(address)
        elif not is_span and not is_bare:
            self.write(f" ({address})")
        if is_span:
            self.close()
        if link["title"]:
            self.write(f" ({restored(link['title'])})")
