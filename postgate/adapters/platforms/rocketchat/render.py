"""Content in Rocket.Chat's markup, where a backslash escapes only outside emphasis and links."""

import re
from dataclasses import dataclass, replace

from postgate.adapters.platforms.shared.commonmark import CommonMark, commonmark
from postgate.adapters.platforms.shared.markup import (
    ZERO_WIDTH_SPACE,
    disarmed,
    fenced,
    without_fences,
)
from postgate.domain.content import Content, Span, Style, utf16_length

_MARK = re.compile(r"[@#<>\\\]|:*_~`]")
_MARKED_WORD = re.compile(rf"(?<!\S)(?=\S*?{_MARK.pattern})\S+")
_HOST = r"[A-Za-z0-9]++(?:[.-][A-Za-z0-9]++)*\.[A-Za-z]{2,}+"
# The parser takes these whole, and would show a backslash in them.
_LITERAL = re.compile(
    rf"\(?(?:https?://(?:{_HOST}|localhost|[0-9]+(?:\.[0-9]+){{3}})"
    r"(?:[/?#:](?:[\w/?#:.,;=&%+()!$'-]|(?<=/)[@~]\w)*+)?"
    rf"|[A-Za-z0-9]++(?:[._+-][A-Za-z0-9]++)*@{_HOST}"
    r"|[A-Za-z0-9]++(?:_[A-Za-z0-9]++)+)[.,;:)?]*"
)
_OPENER = re.compile(
    r"[@#<]|\\(?![A-Za-z0-9])|\](?=\(|\Z)|\|(?=\||\Z)|:(?=[\w+-]{1,60}:)|\A(?=[#>])"
)
_DELIMITER = re.compile(r"[*_~`]")
# The server looks for mentions in the raw text, after cutting out whatever looks like a link.
_MENTION_IN_CODE = re.compile(r"@(?<![^\s>)*_~]@)(?=[\w.\[-])")
# Inside emphasis nothing is an address, so an @ or # in one would start a mention.
_UNSAFE_INSIDE = re.compile(r"[*_~`]|\S@|\S#\S")


def _escape_word(found: re.Match[str]) -> str:
    word = _OPENER.sub(disarmed, found[0])
    if _DELIMITER.search(word):  # with a dot in it, it would be read as an address
        return _DELIMITER.sub(r"\\\g<0>", word).replace(".", r"\.")
    return word


def _escape(text: str) -> str:
    if not _MARK.search(text):
        return text
    return _MARKED_WORD.sub(lambda w: w[0] if _LITERAL.fullmatch(w[0]) else _escape_word(w), text)


def _escape_every_word(text: str) -> str:
    return _MARKED_WORD.sub(_escape_word, text) if _MARK.search(text) else text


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
    escape_code=lambda code: _MENTION_IN_CODE.sub(disarmed, without_fences(code)),
    block=lambda code, language: fenced(code, re.sub(r"[^A-Za-z0-9.-]", "", language)),
    link=commonmark().link,
)
_WIDEST = replace(_DIALECT, widest=True, escape=_escape_every_word)

render = _DIALECT.render


def measure(content: Content) -> int:
    return utf16_length(_WIDEST.render(content))
