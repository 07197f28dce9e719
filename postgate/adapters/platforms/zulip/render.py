"""Content as Zulip's Markdown, which has character references but no backslash escapes."""

import re
from dataclasses import replace

from postgate.adapters.platforms.shared import commonmark
from postgate.adapters.platforms.shared.markup import (
    ZERO_WIDTH_SPACE,
    disarmed,
    fenced,
    without_fences,
)
from postgate.domain.content import Content

# Before emphasis, @ makes a mention and # a channel's link. Two dollars open a formula.
_OPENER = re.compile(r"@\Z|#\Z|\$(?=\$)")
_MENTION_IN_CODE = re.compile(r"@(?=_?\*)")
# Blocks in these "languages" are not code.
_CONTAINERS = ("quote", "quoted", "spoiler", "math")


def _block(code: str, language: str) -> str:
    # Without a language, the organization's default applies, which may be a container.
    is_code = re.fullmatch(r"[A-Za-z][A-Za-z0-9+#-]*", language)
    return fenced(code, language if is_code and language.lower() not in _CONTAINERS else "text")


_DIALECT = replace(
    commonmark.commonmark(),
    escape=lambda text: commonmark.escape(_OPENER.sub(disarmed, text)),
    escape_code=lambda code: _MENTION_IN_CODE.sub(disarmed, without_fences(code)),
    block=_block,
)
_WIDEST = replace(_DIALECT, widest=True)


def render(content: Content) -> str:
    """As the server will store it. A leading slash could make it a poll or a to-do list."""
    text = _DIALECT.render(content).rstrip().lstrip("\n")
    return ZERO_WIDTH_SPACE * text.startswith("/") + text


def measure(content: Content) -> int:
    return len(_WIDEST.render(content)) + 1


def file_label(name: str) -> str:
    return _DIALECT.escape(" ".join(name.split())[:200])
