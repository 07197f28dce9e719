"""Content in Rocket.Chat's markup, where a backslash escapes only outside emphasis and links."""

import re
from dataclasses import dataclass, replace

from postgate.adapters.platforms.shared.commonmark import CommonMark, commonmark
from postgate.adapters.platforms.shared.markup import ZERO_WIDTH_SPACE, fenced, without_fences
from postgate.domain.content import Content, Span, Style, utf16_length

_DELIMITER = r"[*~`]|(?<![A-Za-z0-9])_"
# A web address is read to its end, backslashes and all.
_ADDRESS_OR_DELIMITER = re.compile(rf"((?<!\S)https?://[a-z0-9-]+\.[a-z0-9./-]\S*)|{_DELIMITER}")
_OPENER = re.compile(
    r"(?<![A-Za-z0-9])[@#](?! )|\\(?![A-Za-z0-9 ])|\](?=\(|\Z)|<(?! )|\|(?=\||\Z)|:(?=[\w+-]+:)"
)
_BLOCK = re.compile(r"^(?=[#>])", re.MULTILINE)
# The server looks for mentions in the raw text, after cutting out whatever looks like a link.
_MENTION_IN_CODE = re.compile(r"(?<![^\s>)])@(?=[\w.\[-])")
_UNSAFE_INSIDE = re.compile(r"[*_~`]")


def _escape(text: str) -> str:
    text = _OPENER.sub(rf"\g<0>{ZERO_WIDTH_SPACE}", _BLOCK.sub(ZERO_WIDTH_SPACE, text))
    return _ADDRESS_OR_DELIMITER.sub(lambda found: found[1] or f"\\{found[0]}", text)


@dataclass(frozen=True, kw_only=True)
class _Markup(CommonMark):
    def _span(self, text: str, span: Span, pending: list[Span], inside: frozenset[Style]) -> str:
        keeps_style = self.widest or span.style in ("code", "pre", "quote")
        if keeps_style or not _UNSAFE_INSIDE.search(text, span.start, span.end):
            rendered = super()._span(text, span, pending, inside)
        else:  # the words matter more than their style
            rendered = self._stretch(text, span.start, span.end, pending, inside)
            if span.style == "link" and text[span.start : span.end] != span.value:
                rendered += f" ( {_escape(span.value)} )"
        if span.style == "link" and self.widest:
            return f"{rendered} {_escape(span.value)}"
        # An underscore next to a letter is no delimiter.
        padding = ZERO_WIDTH_SPACE * (span.style == "italic")
        return padding + rendered + padding


_DIALECT = _Markup(
    escape=_escape,
    delimiters={"bold": "*", "italic": "_", "strike": "~", "code": "`"},
    escape_code=lambda code: _MENTION_IN_CODE.sub(f"@{ZERO_WIDTH_SPACE}", without_fences(code)),
    block=lambda code, language: fenced(code, re.sub(r"[^A-Za-z0-9.-]", "", language)),
    link=commonmark().link,
)
_WIDEST = replace(_DIALECT, widest=True)

render = _DIALECT.render


def measure(content: Content) -> int:
    return utf16_length(_WIDEST.render(content))
