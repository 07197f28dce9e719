"""Content as Mattermost's Markdown."""

import re
from dataclasses import replace

from postgate.adapters.platforms.shared import commonmark
from postgate.adapters.platforms.shared.markup import disarmed
from postgate.domain.content import Content

_MENTION = re.compile(r"@(?<![^\W_]@)")


def _escape(text: str) -> str:
    # The server resolves character references before it looks for mentions.
    return commonmark.escape(_MENTION.sub(disarmed, text) if "@" in text else text)


_DIALECT = replace(commonmark.commonmark(), escape=_escape)
_WIDEST = replace(_DIALECT, widest=True)

render = _DIALECT.render


def measure(content: Content) -> int:
    return len(_WIDEST.render(content))
