"""An agent's output between commits."""

from typing import NamedTuple

from postgate.domain.text import storable

QUIET = "[[quiet]]"
OPENING_CHARS = 80  # a notification should say something


class Text(NamedTuple):
    """All the text since the last step or prompt."""

    text: str
    closed: bool = False


class Step(NamedTuple):
    name: str
    detail: str


Piece = Text | Step


class Draft:
    def __init__(self) -> None:
        self.silent = False
        self.size = 0
        self._pieces: list[Piece] = []
        self._chunks: list[str] = []
        self._taken = ""
        self._posted: list[str] = []

    def write(self, text: str) -> None:
        self.size += len(text)
        self._chunks.append(text)

    def rewrite(self, text: str) -> None:
        self.size -= sum(map(len, self._chunks))
        self._chunks = []
        self.write(text)

    def step(self, name: str, detail: str) -> None:
        self.close()
        self.size += len(name) + 1
        self._pieces.append(Step(storable(name), storable(detail)))

    def post(self, text: str) -> None:
        self.close()
        self.write(text)
        self.close()
        self._posted.append(storable(text).strip())

    def close(self) -> None:
        """End the current text: whatever is written next starts a new message."""
        text = storable(self._text())
        if text.strip() == QUIET:
            self.silent = True
        if text.strip() in (QUIET, *self._posted):
            text = ""
        if text.strip() or self._taken:
            self._pieces.append(Text(text, closed=True))
        self._chunks, self._taken = [], ""

    @property
    def has_pieces(self) -> bool:
        return bool(self._pieces)

    @property
    def has_text(self) -> bool:
        return any(self._chunks)

    @property
    def previewed(self) -> bool:
        return bool(self._taken)

    @property
    def opens_well(self) -> bool:
        return len(self._text()) >= OPENING_CHARS

    def take(self, *, preview: bool) -> list[Piece]:
        """What has not been taken yet, with the unfinished text if a preview is wanted."""
        pieces, self._pieces = self._pieces, []
        text = self._text() if preview else ""
        if "\ud800" <= text[-1:] <= "\udbff":
            text = text[:-1]  # the other half of this character is still to come
        text = storable(text)
        # Text that may turn out to be unwanted must not appear, even briefly.
        unsure = any(unwanted.startswith(text.strip()) for unwanted in (QUIET, *self._posted))
        if text != self._taken and not unsure:
            self._taken = text
            pieces.append(Text(text))
        return pieces

    def _text(self) -> str:
        self._chunks = ["".join(self._chunks)]
        return self._chunks[0]
