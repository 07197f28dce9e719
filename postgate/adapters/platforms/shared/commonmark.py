"""Content as CommonMark, for platforms that parse it and mention people with HTML-like tags."""

import re
from dataclasses import dataclass
from urllib.parse import quote

from postgate.adapters.platforms.shared.markup import (
    ZERO_WIDTH_SPACE,
    Dialect,
    spelled_out,
    without_fences,
)
from postgate.domain.content import Span, Style

# Web addresses survive this: an underscore after a letter, or `&x=`, opens nothing.
_SPECIAL = re.compile(r"[\\`*~\[\]<>|]|(?<![^\W_])_|&(?=#?\w+;)|:(?=[A-Za-z]\w*:)")
_BLOCK_MARKER = re.compile(r"^(\d{1,9}(?=[.)])|(?=[-+=#]))(.)", re.MULTILINE)
_INDENTATION = re.compile(r"^[ \t]+(?=.)|(?<=\n)[ \t]+", re.MULTILINE)
_MENTION_TAG = re.compile(r"<(?=\s*(?:at|a\s+at|person))", re.IGNORECASE)
_LINE = re.compile(r"\S(?:.*\S)?")
_DELIMITERS: dict[Style, str] = {"bold": "**", "italic": "*", "strike": "~~", "code": "`"}


def escape(text: str) -> str:
    """As character references, which stay inert in a parser that knows no backslash escapes."""
    text = _SPECIAL.sub(lambda found: f"&#{ord(found[0])};", text.replace("\r", ""))
    text = _BLOCK_MARKER.sub(lambda found: f"{found[1]}&#{ord(found[2])};", text)
    return _INDENTATION.sub(_fixed_spaces, text)


def _fixed_spaces(found: re.Match[str]) -> str:
    between_words = found.start() == 0 and found[0] == " "
    return " " if between_words else "&nbsp;" * len(found[0].expandtabs(4))


def _escape_code(code: str) -> str:
    return _MENTION_TAG.sub(f"<{ZERO_WIDTH_SPACE}", without_fences(code.replace("\r", "")))


def _link(label: str, address: str) -> str:
    # Other schemes make the platform's own client act, for example by sending a message.
    if not address.lower().startswith(("http://", "https://", "mailto:")):
        return spelled_out(label, escape(address))
    return f"[{label}]({quote(address, safe='%/:?#@!$&+,;=')})"


@dataclass(frozen=True, kw_only=True)
class CommonMark(Dialect):
    # Pads every emphasis, so that growing text never renders shorter. For measuring.
    widest: bool = False

    def _span(self, text: str, span: Span, pending: list[Span], inside: frozenset[Style]) -> str:
        rendered = super()._span(text, span, pending, inside)
        before, after = text[span.start - 1 : span.start], text[span.end : span.end + 1]
        if span.style in ("pre", "quote"):
            # Within a line a fence is no fence, and the code would be read as markup.
            return "\n" * (before not in "\n") + rendered + "\n" * (after not in "\n")
        makes_an_image = span.style == "link" and before == "!"
        return ZERO_WIDTH_SPACE * makes_an_image + rendered

    def _delimited(self, inner: str, style: Style) -> str:
        if style != "code":
            inner = _LINE.sub(lambda line: self._padded(line[0]), inner)
        return super()._delimited(inner, style)

    def _padded(self, line: str) -> str:
        """`**Note:**text` is not bold, and Chinese has no space to put after it."""
        left, right = (self.widest or not edge.isalnum() for edge in (line[0], line[-1]))
        return ZERO_WIDTH_SPACE * left + line + ZERO_WIDTH_SPACE * right


def commonmark(line_break: str = "\n", *, widest: bool = False) -> CommonMark:
    return CommonMark(
        escape=lambda text: escape(text).replace("\n", line_break),
        delimiters=_DELIMITERS,
        escape_code=_escape_code,
        link=_link,
        widest=widest,
    )
