"""markdown-it, adjusted wherever CommonMark would drop something that the agent wrote.

Raw HTML and link reference definitions are not syntax here, so they stay as text. That also
means that the end of a streamed answer never changes how its beginning reads.
"""

import re
from urllib.parse import unquote

from markdown_it import MarkdownIt, rules_block
from markdown_it.rules_block import StateBlock
from markdown_it.rules_inline import StateInline, emphasis
from markdown_it.token import Token

_MAX_LEVEL = 20  # a quote takes one level, a list two
_MAX_LAZY_LINES = 200
_MAX_ADDRESS = 2048
_MAX_PATH = 260

_ADDRESS = re.compile(r"https?://(?:[^/?#]*@)?(?P<host>[^/?#:@]+)|mailto:.", re.IGNORECASE)
_MENTION_HOST = re.compile(r"(?:^|\.)matrix\.to\b", re.IGNORECASE)
_CELL_BORDER = re.compile(r"(?<!\\)\|")
_DUNDER = re.compile(r"__[a-z][a-z0-9_]{0,60}__(?!\w)")
_PATH_START = re.compile(r"(?<=\b[A-Za-z]:)\\(?!\\)|(?<!\S)\\\\(?=[\w.-]{1,63}\\\w)")
_PATH_STEP = re.compile(r"(?<!\\)\\[^\W_]|\b[A-Za-z]:\\[^\\]")
# Stars and underscores that belong to a formula, a glob or a pattern.
_OPERATOR = re.compile(
    r"""
      (?<=[A-Za-z0-9)\]\\]) [*_]            # 2*3, x**2, (a)*b
    | (?<=[/.=]) (?:\*(?!\*) | _)           # src/*.py, .*foo, /_static
    | (?<=/) \*\*/                          # src/**/test
    | \*[),] | (?<=")\*" | (?<=')\*'        # count(*), "*"
    """,
    re.VERBOSE,
)
_CJK = re.compile("[\u2e80-\ud7ff\uff00-\uffef]")


class _Dialect(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        """A link that fails stays as written. Matrix clients show matrix.to links as mentions."""
        address = _ADDRESS.match(url) if len(url) <= _MAX_ADDRESS else None
        return address is not None and not _MENTION_HOST.search(unquote(address["host"] or ""))

    def normalizeLinkText(self, link: str) -> str:
        return link


def read_blocks(source: str) -> list[Token]:
    """Block tokens, their inline content still unread. A table is one token, with `meta`."""
    tokens: list[Token] = []
    _PARSER.block.parse(source, _PARSER, {"lazy_lines": 0}, tokens)
    return tokens


def read_inline(source: str) -> list[Token]:
    return _PARSER.inline.parse(source, _PARSER, {}, [])


def _too_deep(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Read further nesting as text, before markdown-it reaches its limit and discards it."""
    return state.level >= _MAX_LEVEL and rules_block.paragraph(state, start, end, silent)


def _too_lazy(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Ration quote lines without a `>`: each quote scans all that follow, which is quadratic."""
    if not silent or state.parentType != "blockquote":
        return False
    state.env["lazy_lines"] += 1
    return bool(state.env["lazy_lines"] > _MAX_LAZY_LINES)


def _table(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """A table whose rows keep the cells they have; markdown-it drops surplus ones."""
    found = rules_block.table(state, start, end, True)
    if silent or not found:
        return found
    interruptions = state.md.block.ruler.getRules("blockquote")
    parent, state.parentType = state.parentType, "table"
    line = start + 2
    while not (
        line >= end
        or state.isEmpty(line)
        or state.sCount[line] < state.blkIndent
        or state.is_code_block(line)
        or any(rule(state, line, end, True) for rule in interruptions)
    ):
        line += 1
    header, ruler, *body = (_cells(state, row) for row in range(start, line))
    token = state.push("table", "table", 0)
    token.map = [start, line]
    token.meta = {"rows": [header, *body], "ruler": ruler}
    state.parentType, state.line = parent, line
    return True


def _cells(state: StateBlock, line: int) -> list[str]:
    row = state.src[state.bMarks[line] + state.tShift[line] : state.eMarks[line]]
    cells = _CELL_BORDER.split(row.strip().removeprefix("|"))
    if not cells[-1]:
        cells.pop()
    return [cell.strip().replace("\\|", "|") for cell in cells]


def _verbatim(state: StateInline, silent: bool) -> bool:
    """Keep Python's `__names__`, and the backslashes of Windows paths and of patterns."""
    source, start = state.src, state.pos
    if source[start] == "_" and (name := _DUNDER.match(source, start, state.posMax)):
        end = name.end()
    elif source[start] != "\\":
        return False
    elif root := _PATH_START.match(source, start, state.posMax):
        end = root.end()
    elif _continues_path(source, start):
        end = start + 1
    else:
        return False
    if not silent:
        state.pending += source[start:end]
        state.pushPending()
    state.pos = end
    return True


def _continues_path(source: str, position: int) -> bool:
    """Whether this word already has a backslash that escaped nothing."""
    earliest = max(0, position - _MAX_PATH)
    word = max(earliest, *(source.rfind(space, earliest, position) for space in " \n"))
    return _PATH_STEP.search(source, word, position) is not None


def _emphasis(state: StateInline, silent: bool) -> bool:
    """Emphasis that no operator opens, and that works beside CJK punctuation."""
    source, start = state.src, state.pos
    if not emphasis.tokenize(state, silent):
        return False
    before, after = source[start - 1 : start], source[state.pos : state.pos + 1]
    is_operator = start > 0 and _OPERATOR.match(source, start)
    # CommonMark wants a space next to marks that touch punctuation, and CJK text has no spaces.
    is_unspaced = source[start] == "*" and _CJK.search(before + after)
    for delimiter in state.delimiters[start - state.pos :]:
        if is_unspaced:
            delimiter.open, delimiter.close = bool(after.strip()), bool(before.strip())
        elif is_operator:
            delimiter.open = False
    return True


def _build() -> MarkdownIt:
    parser = _Dialect("commonmark", {"html": False, "maxNesting": _MAX_LEVEL + 3})
    parser.enable(["table", "strikethrough"]).disable(["reference", "html_block", "html_inline"])
    parser.block.ruler.at("table", _table, {"alt": ["paragraph"]})
    parser.block.ruler.before("blockquote", "too_deep", _too_deep)
    parser.block.ruler.before("paragraph", "too_lazy", _too_lazy, {"alt": ["blockquote"]})
    parser.inline.ruler.before("escape", "verbatim", _verbatim)
    parser.inline.ruler.at("emphasis", _emphasis)
    return parser


_PARSER = _build()
