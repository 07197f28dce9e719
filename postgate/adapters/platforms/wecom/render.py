"""Content as WeCom's Markdown."""

import re

from postgate.adapters.platforms.shared.commonmark import CommonMark, commonmark
from postgate.adapters.platforms.shared.markup import ZERO_WIDTH_SPACE
from postgate.domain.content import Content, TextLimit

# A mention, and the tag that folds text away as thinking. Only code still has a bare `<`.
_TAG = re.compile(r"<(?=@|/?think)", re.IGNORECASE)
_MARKDOWN = commonmark("  \n")
_WIDEST = commonmark("  \n", widest=True)


def markdown(content: Content, dialect: CommonMark = _MARKDOWN) -> str:
    return _TAG.sub(f"<{ZERO_WIDTH_SPACE}", dialect.render(content))


LIMIT = TextLimit(20_480, lambda content: len(markdown(content, _WIDEST).encode()))
