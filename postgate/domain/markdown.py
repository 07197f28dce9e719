"""An agent's Markdown, read into the text and spans that a chat shows."""

import re

from postgate.domain.content import Content
from postgate.domain.text import storable

# A line that opens no block, holds no inline syntax and has no space at either end.
_LINE = r"(?![\s#>+=-]|\d+[.)])[^\n\r\\`*_~\[<&|\x00\ud800-\udfff]++(?<!\s)"
_PLAIN = re.compile(rf"(?:{_LINE}(?:\n\n?{_LINE})*+)?")

_INLINE_MARK = r"[`*_~\[\]<&|#]"
_MARK = rf"(?<!:){_INLINE_MARK}|^[>+=:-]|^\d+[.)]"
# Written as entities: space that Markdown would trim, and whatever would read as a Windows path.
_FRAGILE = rf"(?<!\S)\n|\n(?!\S)|^[ \t\v\f]|[ \t\v\f]$|[\r\\]|{_INLINE_MARK}"
_NEEDS_ESCAPE = re.compile(f"(?P<mark>{_MARK})|{_FRAGILE}", re.MULTILINE)


def parse(source: str) -> Content:
    """Read CommonMark with tables and strikethrough. What is not formatting stays as text."""
    trimmed = source.rstrip(" \n")
    if _PLAIN.fullmatch(trimmed):
        return Content(trimmed)
    # Imported late: a process that only meets plain text never loads the parser.
    from postgate.domain.markdown_layout import lay_out

    return lay_out(_normalised(source))


def escape(text: str) -> str:
    """Markdown that shows `text` literally."""
    return _NEEDS_ESCAPE.sub(_escaped, text)


def with_note(source: str, note: str) -> str:
    """`source` followed by `note` in italics, as a paragraph of its own."""
    words = escape(" ".join(note.split()))
    if not words:
        return source
    if not source:
        return f"_{words}_"
    if "```" in source or "~~~" in source:
        from postgate.domain.markdown_dialect import open_fence

        if fence := open_fence(_normalised(source)):
            source += f"\n{fence}"
    return f"{source}\n\n_{words}_"


def _normalised(source: str) -> str:
    return storable(source).replace("\r\n", "\n").replace("\r", "\n")


def _escaped(match: re.Match[str]) -> str:
    found = match[0]
    return f"{found[:-1]}\\{found[-1]}" if match["mark"] else f"&#{ord(found)};"
