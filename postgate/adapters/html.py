"""Content as HTML, within the subset that the Matrix specification allows."""

import re
from html import escape

from postgate.domain.content import Content, Span, edges

_ELEMENTS = {
    "bold": "strong",
    "italic": "em",
    "strike": "del",
    "code": "code",
    "quote": "blockquote",
}
_BLOCKS = ("pre", "quote")
_INDENTATION = re.compile(r"\n +")


def to_html(content: Content) -> str:
    """Every tag comes from a span; the text itself is always escaped."""
    text = content.text
    pieces = []
    position = 0
    in_pre = after_block = False
    for offset, span, opens in edges(content.spans):
        at_block = span.style in _BLOCKS
        if in_pre:
            pieces.append(escape(text[position:offset], quote=False))
        elif offset > position:
            pieces.append(_flowing(text, position, offset, after_block, at_block and opens))
        pieces.append(_opening(span) if opens else _closing(span))
        position = offset
        in_pre = opens and span.style == "pre"
        after_block = at_block and not opens
    pieces.append(_flowing(text, position, len(text), after_block, False))
    return "".join(pieces)


def _flowing(text: str, start: int, end: int, after_block: bool, before_block: bool) -> str:
    """Text outside `pre`, where HTML would collapse line breaks and indentation."""
    html = escape(text[start:end], quote=False)
    if html.startswith(" ") and (start == 0 or text[start - 1] == "\n"):
        html = _INDENTATION.sub(_fixed, "\n" + html)[1:]
    elif "\n " in html:
        html = _INDENTATION.sub(_fixed, html)
    # A block element brings its own line break and margin.
    if after_block:
        html = html.removeprefix("\n").removeprefix("\n")
    if before_block:
        html = html.removesuffix("\n").removesuffix("\n")
    return html.replace("\n", "<br>")


def _fixed(indentation: re.Match[str]) -> str:
    return indentation[0].replace(" ", "&nbsp;")


def _opening(span: Span) -> str:
    if span.style == "link":
        return f'<a href="{escape(span.value)}">'
    if span.style == "pre":
        return f'<pre><code class="language-{escape(span.value)}">' if span.value else "<pre><code>"
    return f"<{_ELEMENTS[span.style]}>"


def _closing(span: Span) -> str:
    if span.style == "link":
        return "</a>"
    if span.style == "pre":
        return "</code></pre>"
    return f"</{_ELEMENTS[span.style]}>"
