"""Content as Signal takes it: plain text, and styled ranges in UTF-16 units."""

from itertools import pairwise
from typing import Any

from postgate.domain.content import Content, Style, TextLimit, utf16_length

_STYLES: dict[Style, str] = {
    "bold": "BOLD",
    "italic": "ITALIC",
    "quote": "ITALIC",
    "strike": "STRIKETHROUGH",
    "code": "MONOSPACE",
    "pre": "MONOSPACE",
}


def fields(content: Content) -> dict[str, Any]:
    """A link's address follows its label, since a range cannot carry one."""
    text, spans = content.text, content.spans
    addresses = {
        span.end: f" ({span.value})"
        for span in spans
        if span.style == "link" and text[span.start : span.end] != span.value
    }
    edges = sorted({0, len(text), *(edge for span in spans for edge in (span.start, span.end))})
    pieces, offsets = [], {0: 0}
    for start, end in pairwise(edges):
        pieces.append(text[start:end] + addresses.get(end, ""))
        offsets[end] = offsets[start] + utf16_length(pieces[-1])
    styles = [
        f"{offsets[span.start]}:{offsets[span.end] - offsets[span.start]}:{_STYLES[span.style]}"
        for span in spans
        if span.style in _STYLES
    ]
    return {"message": "".join(pieces), "textStyle": styles}


def _bytes(content: Content) -> int:
    addresses = (f" ({span.value})" for span in content.spans if span.style == "link")
    return len("".join((content.text, *addresses)).encode())


# Beyond this the text becomes an attachment, which the reader has to open.
LIMIT = TextLimit(2_000, _bytes)
