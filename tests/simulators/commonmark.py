"""Reading CommonMark as a chat client does, with a parser that the adapters do not render by."""

import re
from typing import NamedTuple

from markdown_it import MarkdownIt

_PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
_PARSER.validateLink = lambda address: True


class Read(NamedTuple):
    text: str
    tags: list[str]  # raw HTML, which is how these platforms mention people
    kinds: list[str]  # such as "strong_open", "table_open" and "image"
    links: list[str]


def read(markdown, soft_break="\n"):
    blocks = _PARSER.parse(markdown)
    tokens = [token for block in blocks for token in block.children or [block]]
    pieces = []
    for token in tokens:
        if token.type in ("text", "code_inline", "fence", "code_block"):
            pieces.append(token.content)
        elif token.type == "softbreak":
            pieces.append(soft_break)
        elif token.type in ("hardbreak", "paragraph_close", "heading_close"):
            pieces.append("\n")
    raw = " ".join(token.content for token in tokens if token.type.startswith("html"))
    return Read(
        "".join(pieces).strip("\n").replace("\N{ZERO WIDTH SPACE}", ""),
        re.findall(r"<\w[^>]*>", raw),
        [token.type for token in tokens],
        [token.attrs["href"] for token in tokens if token.type == "link_open"],
    )
