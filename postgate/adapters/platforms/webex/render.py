"""Content as Webex's Markdown."""

import re

from postgate.adapters.platforms.shared.commonmark import commonmark
from postgate.adapters.platforms.shared.markup import ZERO_WIDTH_SPACE
from postgate.domain.content import Content, TextLimit

# A bare line break would show as a space.
_MARKDOWN = commonmark("  \n")
_WIDEST = commonmark("  \n", widest=True)
_MENTION = re.compile(r"(?:<|&#60;)(?=@|spark-mention)", re.IGNORECASE)


def _disarmed(rendered: str) -> str:
    return _MENTION.sub(rf"\g<0>{ZERO_WIDTH_SPACE}", rendered)


def markdown(content: Content) -> str:
    return _disarmed(_MARKDOWN.render(content))


LIMIT = TextLimit(7439, lambda content: len(_disarmed(_WIDEST.render(content)).encode()))
