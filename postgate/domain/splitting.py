"""Cutting content into parts that each fit one platform message.

A cut depends only on the text up to the first character that does not fit. So while an answer
streams, every part but the last stays as it is.
"""

import re
from bisect import bisect_left
from collections.abc import Iterator
from operator import attrgetter

from msgspec.structs import replace

from postgate.domain.content import Content, Span, TextLimit

_CLOSERS = "\"')\\]»”’」』）】"
_PARAGRAPH, _LINE, _SENTENCE, _WORD = (
    re.compile(f".*(?:{boundary})", re.DOTALL)  # greedy, so it finds the last one
    for boundary in (
        r"\n(?=\n)",
        r"(?=\n)",
        rf"[.!?…؟।][{_CLOSERS}]*+(?= )|[。！？][{_CLOSERS}]*+(?=[\w「『“（])",
        r"(?=[ \t\n\u3000])|[，、；](?=\w)",
    )
)
_VISIBLE = re.compile(r"\S")
_START = attrgetter("start")
_FIRST_STRIDE = 4


def split(content: Content, limit: TextLimit) -> list[Content]:
    """Parts in order, none blank, with the buttons on the last. Only whitespace is dropped.

    Raises ValueError if the limit has no room for even one unformatted character.
    """
    if not content.text or content.text.isspace():
        return []
    if len(content.text) <= limit.size and _fits(content, limit):
        return [content]
    return list(_Splitter(content, limit).parts())


def _fits(content: Content, limit: TextLimit) -> bool:
    if limit.one_line and "\n" in content.text:
        return False
    return len(content.spans) <= limit.spans and limit.measure(content) <= limit.size


class _Splitter:
    def __init__(self, content: Content, limit: TextLimit) -> None:
        self._text = content.text.rstrip()
        self._spans = content.spans
        self._buttons = content.buttons
        self._limit = limit
        self._passed = 0  # how many spans start before the current position
        self._inside: list[Span] = []  # those of them that have not ended
        self._expected_room = limit.size  # in characters: where the next search begins

    def parts(self) -> Iterator[Content]:
        position = 0
        while visible := _VISIBLE.search(self._text, position):
            start, window = self._next_window(position, visible.start())
            end = self._end_of_part(start, window)
            part = _head(window, len(window.text[:end].rstrip()))
            position = start + len(part.text)
            yield part

    def _end_of_part(self, start: int, window: Content) -> int:
        """Where to cut the longest head of the window that fits.

        Measuring means rendering. So the search guesses from the sizes it has seen, and stops as
        soon as the shortest and the longest length still possible lead to the same cut. One
        between them may, rarely, have had a better cut.
        """
        blocks = [span for span in window.spans if span.style == "pre"]

        def cut(room: int) -> int:
            return _cut(self._text[start : start + room + 1], room, blocks)

        fitting, overflowing = 1, len(window.text) + 1
        length, stride = self._expected_room, _FIRST_STRIDE
        while overflowing - fitting > 1:
            length = max(fitting + 1, min(length, overflowing - 1))
            size = self._limit.measure(_head(window, length))
            self._expected_room = length * self._limit.size // max(size, 1)
            # Each guess aims a little further past the limit, to close in from the other side.
            if size <= self._limit.size:
                fitting, length = length, self._expected_room + stride
            else:
                overflowing, length = length, self._expected_room - stride
            stride *= 2
            if fitting > 1 and overflowing <= len(window.text):
                if (end := cut(fitting)) == cut(overflowing - 1):
                    return end
                if not fitting < length < overflowing:
                    length = (fitting + overflowing) // 2
        return cut(fitting)

    def _next_window(self, position: int, visible: int) -> tuple[int, Content]:
        """Where the next part starts, and all that it might hold. Its first character fits."""
        self._advance(visible)
        start = visible
        if self._inside and self._inside[-1].style == "pre":
            line = max(self._inside[-1].start, self._text.rfind("\n", position, visible) + 1)
            if line >= position:
                start = line  # code keeps its indentation
        for begin, formatted in ((start, True), (visible, True), (visible, False)):
            window = self._window(begin, formatted)
            first = visible - begin + 1
            if first <= len(window.text) and _fits(_head(window, first), self._limit):
                return begin, window
        raise ValueError(f"a message of size {self._limit.size} has no room for any text")

    def _advance(self, position: int) -> None:
        passed = bisect_left(self._spans, position + 1, self._passed, key=_START)
        candidates = (*self._inside, *self._spans[self._passed : passed])
        self._inside = [span for span in candidates if span.end > position]
        self._passed = passed

    def _window(self, start: int, formatted: bool) -> Content:
        """The longest stretch that could fit. Its spans may reach past its end."""
        end = start + self._limit.size
        if self._limit.one_line and (line_end := self._text.find("\n", start, end)) >= 0:
            end = line_end
        spans: list[Span] = []
        if formatted:
            reach = bisect_left(self._spans, end, self._passed, key=_START)
            ahead = self._spans[self._passed : min(reach, self._passed + self._limit.spans + 1)]
            spans = [*self._inside, *ahead]
            if len(spans) > self._limit.spans:
                end = max(start, spans[self._limit.spans].start)
        return Content(
            self._text[start:end],
            tuple(
                [
                    Span(s.style, s.start - start if s.start > start else 0, s.end - start, s.value)
                    for s in spans
                ]
            ),
            self._buttons if end >= len(self._text) else (),
        )


def _head(window: Content, length: int) -> Content:
    spans = window.spans[: bisect_left(window.spans, length, key=_START)]
    return Content(
        window.text[:length],
        tuple([span if span.end <= length else replace(span, end=length) for span in spans]),
        window.buttons if length == len(window.text) else (),
    )


def _cut(text: str, room: int, blocks: list[Span]) -> int:
    """The best place to end a part. `text` runs one character past `room`, unless it all fits."""
    if len(text) == room:
        return room
    first = len(text) - len(text.lstrip())
    for block in blocks:
        # Even a block too long for one part starts a new one: its length is not known in time.
        if first < block.start < room < block.end:
            return block.start
    cut = _boundary(text, first, room)
    return next((block.end for block in blocks if block.start < cut < block.end <= room), cut)


def _boundary(text: str, first: int, room: int) -> int:
    """The strongest boundary that leaves the part half full, or else the last of any kind."""
    half = max(first + 1, room // 2)
    for pattern, earliest in (
        (_PARAGRAPH, half),
        (_LINE, half),
        (_SENTENCE, half),
        (_WORD, first + 1),
    ):
        if found := pattern.match(text, earliest):
            return found.end()
    import regex  # slow to load, and needed only for a word that is longer than a message

    last_cluster = len(text) - len(regex.findall(r"\X", text)[-1])
    return last_cluster if last_cluster > first else room
