"""Turning untrusted text into styled lines for a terminal."""

import re

from markdown_it import MarkdownIt
from rich.console import Console, RenderableType
from rich.markdown import Markdown
from rich.text import Text

# Control characters start escape sequences, and direction overrides can disguise a command.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
# Without HTML, which Rich would drop from view.
_parser = MarkdownIt(options_update={"html": False}).enable(["strikethrough", "table"])


def safe(text: str) -> str:
    return _UNSAFE.sub("\N{REPLACEMENT CHARACTER}", text.replace("\r\n", "\n"))


def plain(text: str, style: str = "") -> Text:
    return Text(safe(text), style)


def markdown(source: str) -> Markdown:
    shown = Markdown("", code_theme="ansi_dark", hyperlinks=False)  # a link shows its address
    shown.parsed = _parser.parse(safe(source))
    for block in shown.parsed:
        for token in block.children or ():
            if token.type == "softbreak":  # in a chat, a new line is meant
                token.type = "hardbreak"
    return shown


def finished_length(source: str) -> int:
    """How much of a growing text is whole blocks, which nothing that follows can change."""
    lines = safe(source).split("\n")[:-1]
    starts = [
        each.map[0] for each in _parser.parse("\n".join(lines)) if each.map and not each.level
    ]
    return sum(len(line) + 1 for line in source.split("\n")[: starts[-1]]) if starts[1:] else 0


def lines_of(console: Console, renderable: RenderableType) -> list[str]:
    with console.capture() as capture:
        console.print(renderable)
    return [line.rstrip(" ") for line in capture.get().strip("\n").split("\n")]
