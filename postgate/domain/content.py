"""What one platform message shows, in a form that no platform has to parse."""

from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

from msgspec import Struct

Style = Literal["bold", "italic", "strike", "code", "pre", "link", "quote"]


class Span(Struct, frozen=True):
    """Formatting over `text[start:end]`, counted in code points."""

    style: Style
    start: int
    end: int
    value: str = ""  # a link's address or a code block's language


class Button(Struct, frozen=True, omit_defaults=True):
    label: str
    data: str  # at most 64 ASCII bytes; comes back in the Press
    emoji: str = ""  # the reaction that stands in where a platform has no buttons


class File(Struct, frozen=True):
    """A file that postgate has stored."""

    id: str
    name: str
    media_type: str
    size: int


class Content(Struct, frozen=True):
    """Spans nest without crossing, and are sorted by start, the outer one first."""

    text: str
    spans: tuple[Span, ...] = ()
    buttons: tuple[Button, ...] = ()
    streaming: bool = False  # the growing end of an answer: an edit without this flag will follow
    file: File | None = None  # a file is a message of its own, with no text


def edges(spans: tuple[Span, ...]) -> Iterator[tuple[int, Span, bool]]:
    """Where each span opens and closes, in document order."""
    inside: list[Span] = []
    for span in spans:
        while inside and inside[-1].end <= span.start:
            yield inside[-1].end, inside.pop(), False
        inside.append(span)
        yield span.start, span, True
    for span in reversed(inside):
        yield span.end, span, False


def utf16_length(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode("utf-16-le")) // 2


class TextLimit(NamedTuple):
    """How much fits in one message. `measure` never shrinks as content grows."""

    size: int
    measure: Callable[[Content], int]
    spans: int = 1_000
    one_line: bool = False  # each line of a text becomes a message of its own


# Holds a message's place while an unknown send is settled. The ellipsis is followed by an
# invisible separator, so that it differs from what another program on the account might send.
PLACEHOLDER = Content("…\N{INVISIBLE SEPARATOR}")
