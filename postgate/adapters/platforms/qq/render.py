"""Content as QQ's plain text, in which it still reads tags."""

import re

from postgate.adapters.platforms.shared.markup import ZERO_WIDTH_SPACE
from postgate.adapters.platforms.shared.plain import PLAIN, utf16_measure
from postgate.domain.content import Content, TextLimit

_TAG = re.compile(r"<(?=[@#]|qqbot-|emoji:|faceType)|@(?=everyone)", re.IGNORECASE)
_units = utf16_measure(PLAIN)


def text(content: Content) -> str:
    """Tags are disarmed last, since a style's edge may run through one."""
    return _TAG.sub(rf"\g<0>{ZERO_WIDTH_SPACE}", PLAIN.render(content))


def _measure(content: Content) -> int:
    texts = (content.text, *(span.value for span in content.spans))
    return _units(content) + sum(len(_TAG.findall(each)) for each in texts)


# QQ refuses a long message, but does not say where its limit lies.
LIMIT = TextLimit(2_000, _measure)
