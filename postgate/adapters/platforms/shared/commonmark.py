"""Content as CommonMark, for platforms that parse it and mention people with HTML-like tags."""

import re
from dataclasses import dataclass

from postgate.adapters.platforms.shared.markup import (
    ZERO_WIDTH_SPACE,
    Dialect,
    disarmed,
    percent_encoder,
    spelled_out,
    without_fences,
)
from postgate.domain.content import Span, Style

# Web addresses survive this: an underscore after a letter, or `&x=`, opens nothing.
# The marks come first and their conditions after, since `re` skips ahead only to a leading set.
_SPECIAL = re.compile(
    r"[\\`*~\[\]<>|_&:](?:(?<![_&:])|(?<=_)(?<![^\W_]_)|(?<=&)(?=#?\w+;)|(?<=:)(?=[A-Za-z]\w*:))"
)
_BLOCK_MARKER = re.compile(r"^(\d{1,9}(?=[.)])|(?=[-+=#]))(.)", re.MULTILINE)
_INDENTATION = re.compile(r"^[ \t]+(?=.)|(?<=\n)[ \t]+", re.MULTILINE)
_FRAGILE_START = re.compile(r"[-+=#\d\t]| [ \t]")
_FRAGILE_LINE = re.compile(r"\n[-+=#\d \t]")
_MENTION_TAG = re.compile(r"<(?=\s*(?:at|a\s+at|person))", re.IGNORECASE)
_DELIMITERS: dict[Style, str] = {"bold": "**", "italic": "*", "strike": "~~", "code": "`"}
_encoded = percent_encoder("%/:?#@!$&+,;=")


def escape(text: str) -> str:
    """As character references, which stay inert in a parser that knows no backslash escapes."""
    if text.isalpha():
        return text
    text = _SPECIAL.sub(_reference, text.replace("\r", ""))
    if _FRAGILE_START.match(text) or _FRAGILE_LINE.search(text):
        text = _BLOCK_MARKER.sub(lambda found: f"{found[1]}&#{ord(found[2])};", text)
        return _INDENTATION.sub(_fixed_spaces, text)
    return text


def _reference(found: re.Match[str]) -> str:
    return f"&#{ord(found[0])};"


def _fixed_spaces(found: re.Match[str]) -> str:
    between_words = found.start() == 0 and found[0] == " "
    return " " if between_words else "&nbsp;" * len(found[0].expandtabs(4))


def _escape_code(code: str) -> str:
    return _MENTION_TAG.sub(disarmed, without_fences(code.replace("\r", "")))


def _link(label: str, address: str) -> str:
    # Other schemes make the platform's own client act, for example by sending a message.
    if not address.lower().startswith(("http://", "https://", "mailto:")):
        return spelled_out(label, escape(address))
    return f"[{label}]({_encoded(address)})"


@dataclass(frozen=True, kw_only=True)
class CommonMark(Dialect):
    # Pads every emphasis, so that growing text never renders shorter. For measuring.
    widest: bool = False

    def _span(self, text: str, span: Span, pending: list[Span], inside: frozenset[Style]) -> str:
        rendered = super()._span(text, span, pending, inside)
        if span.style in ("pre", "quote"):
            # Within a line a fence is no fence, and the code would be read as markup.
            before, after = text[span.start - 1 : span.start], text[span.end : span.end + 1]
            return "\n" * (before not in "\n") + rendered + "\n" * (after not in "\n")
        makes_an_image = span.style == "link" and text[span.start - 1 : span.start] == "!"
        return ZERO_WIDTH_SPACE + rendered if makes_an_image else rendered

    def _wrapped(self, line: str, style: Style) -> str:
        """`**Note:**text` is not bold, and Chinese has no space to put after it."""
        left = right = ""
        if style != "code":
            left = ZERO_WIDTH_SPACE if self.widest or not line[0].isalnum() else ""
            right = ZERO_WIDTH_SPACE if self.widest or not line[-1].isalnum() else ""
        delimiter = self.delimiters.get(style, "")
        return f"{delimiter}{left}{line}{right}{delimiter}"


def commonmark(line_break: str = "\n", *, widest: bool = False) -> CommonMark:
    return CommonMark(
        escape=escape
        if line_break == "\n"
        else lambda text: escape(text).replace("\n", line_break),
        delimiters=_DELIMITERS,
        escape_code=_escape_code,
        link=_link,
        widest=widest,
    )
