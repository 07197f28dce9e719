"""Content in a markup of delimiters, such as Discord's, Slack's or WhatsApp's."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from urllib.parse import quote

from postgate.domain.content import Content, Span, Style

ZERO_WIDTH_SPACE = "\N{ZERO WIDTH SPACE}"
_LINE = re.compile(r"\S(?:.*\S)?")
_FENCE_MARK = re.compile("`(?=`)|`$|^(?=`)")
_LANGUAGE = re.compile(r"[\w+#.-]*")


def spelled_out(label: str, address: str) -> str:
    """A link where the markup has none."""
    return label if label == address else f"{label} ({address})"


def fenced(code: str, language: str) -> str:
    return f"```{language}\n{code}\n```"


def disarmed(mark: re.Match[str]) -> str:
    """A replacement that parts a mark from what follows. `re` is slower with a template."""
    return mark[0] + ZERO_WIDTH_SPACE


def percent_encoder(safe: str) -> Callable[[str], str]:
    """Like `quote`, but quick for the many addresses that it would not change."""
    unsafe = re.compile(f"[^A-Za-z0-9_.~{re.escape(safe)}-]")
    return lambda address: quote(address, safe) if unsafe.search(address) else address


def without_fences(code: str) -> str:
    """For markups in which nothing can be escaped inside code."""
    return _FENCE_MARK.sub(disarmed, code) if "`" in code else code


@dataclass(frozen=True, kw_only=True)
class Dialect:
    # Makes text show as it is, and disarms mentions. It gets one run of text at a time.
    escape: Callable[[str], str]
    # For bold, italic, strike and code. A style that is left out shows as plain text.
    delimiters: Mapping[Style, str]
    escape_code: Callable[[str], str] = without_fences
    # From escaped code and its language.
    block: Callable[[str, str], str] = fenced
    # From the rendered label and the address, which is not escaped yet.
    link: Callable[[str, str], str] | None = None
    quote: str = "> "

    def render(self, content: Content) -> str:
        pending = list(reversed(content.spans))
        return self._stretch(content.text, 0, len(content.text), pending, frozenset())

    def _stretch(
        self, text: str, start: int, end: int, pending: list[Span], inside: frozenset[Style]
    ) -> str:
        pieces = []
        while pending and pending[-1].start < end:
            span = pending.pop()
            if start < span.start:
                pieces.append(self.escape(text[start : span.start]))
            pieces.append(self._span(text, span, pending, inside))
            start = span.end
        pieces.append(self.escape(text[start:end]))
        return "".join(pieces)

    def _span(self, text: str, span: Span, pending: list[Span], inside: frozenset[Style]) -> str:
        if span.style in ("code", "pre"):
            while pending and pending[-1].start < span.end:
                pending.pop()
            return self._code(text[span.start : span.end], span)
        if pending and pending[-1].start < span.end:
            inner = self._stretch(text, span.start, span.end, pending, inside | {span.style})
        else:
            inner = self.escape(text[span.start : span.end])
        if span.style in inside:  # a second pair of delimiters would undo the first
            return inner
        if span.style == "link":
            if self.link:
                return self.link(inner, span.value)
            return spelled_out(inner, self.escape(span.value))
        if span.style == "quote":
            return self.quote + inner.replace("\n", f"\n{self.quote}")
        return self._delimited(inner, span.style)

    def _code(self, code: str, span: Span) -> str:
        if span.style == "pre":
            language = span.value if _LANGUAGE.fullmatch(span.value) else ""
            return self.block(self.escape_code(code), language)
        delimiter = self.delimiters.get("code")
        # Code that holds its own delimiter cannot be marked, so it shows as text.
        if not delimiter or delimiter in code:
            return self.escape(code)
        return self._delimited(self.escape_code(code), "code")

    def _delimited(self, inner: str, style: Style) -> str:
        """Delimiters work only next to a word, and within one line."""
        if inner and "\n" not in inner and inner == inner.strip():
            return self._wrapped(inner, style)
        return _LINE.sub(lambda line: self._wrapped(line[0], style), inner)

    def _wrapped(self, line: str, style: Style) -> str:
        delimiter = self.delimiters.get(style, "")
        return f"{delimiter}{line}{delimiter}"
