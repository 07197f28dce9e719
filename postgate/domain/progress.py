"""Collapsing any number of tool steps into one bubble of bounded size."""

from msgspec import Struct

from postgate.domain.markdown import escape

SHOWN_LINES = 10
LABEL_CHARS = 100


def label(text: str) -> str:
    """One short line, whatever the agent sent."""
    line = " ".join(text[: LABEL_CHARS * 4].split())
    return line if len(line) <= LABEL_CHARS else f"{line[: LABEL_CHARS - 1]}…"


class Progress(Struct, frozen=True):
    lines: tuple[tuple[str, int], ...] = ()  # a step, and how often it came in a row
    earlier: int = 0  # steps that have scrolled out

    def after(self, step: str) -> "Progress":
        if self.lines and self.lines[-1][0] == step:
            return Progress((*self.lines[:-1], (step, self.lines[-1][1] + 1)), self.earlier)
        lines = (*self.lines, (step, 1))
        scrolled = sum(count for _, count in lines[:-SHOWN_LINES])
        return Progress(lines[-SHOWN_LINES:], self.earlier + scrolled)

    @property
    def markdown(self) -> str:
        lines = [f"⚙ {step}" + (f" (x{count})" if count > 1 else "") for step, count in self.lines]
        if self.earlier:
            lines.insert(0, f"… {self.earlier} earlier step{'s' if self.earlier > 1 else ''}")
        return escape("\n".join(lines))
