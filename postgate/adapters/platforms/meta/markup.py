"""Meta's clients read `*`, `_`, `~` and backticks as markup, and have no way to escape them."""

import re

from postgate.adapters.platforms.shared.markup import ZERO_WIDTH_SPACE

# Web addresses are matched first so that they stay whole.
_OPENER = re.compile(r"(https?://[^\s`]*)|(?<![^\W_])[*_~](?=\S)|`|^>", re.MULTILINE)
_MARK = re.compile(r"[*_~`>]")  # much quicker to look for


def escape(text: str) -> str:
    """A mark opens a style only after a space or punctuation, so put something else before it."""
    if not _MARK.search(text):
        return text
    return _OPENER.sub(lambda found: found[1] or ZERO_WIDTH_SPACE + found[0], text)
