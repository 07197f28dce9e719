"""pulldown-cmark, shielded wherever CommonMark would drop something that the agent wrote.

Raw HTML and link reference definitions are not syntax here, so they stay as text. That also
means that the end of a streamed answer never changes how its beginning reads.

Each pattern begins with the mark that it is about and looks behind from there, because `re` finds
a leading literal many times faster than anything else.
"""

import re
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from string import punctuation
from typing import Any
from unicodedata import category

from pyromark import Markdown, Options, event

from postgate.domain.markdown_stand_ins import (
    AS_LETTER,
    AS_PUNCTUATION,
    BORDER,
    hidden,
    restored,
    stand_in,
    without_signs,
)

# What the parser found, such as {"Text": "a"} or "Rule", and between which bytes of the source.
Event = tuple[Any, event.Range]

PIPE_IN_PATTERN = stand_in("\\|")

_PARSER = Markdown(options=Options.ENABLE_TABLES | Options.ENABLE_STRIKETHROUGH)
_BACKSLASH = stand_in("\\")

_NOT_SYNTAX = {
    "<": re.compile(r"<(?!(?i:https?://|mailto:)|[\w.+-]++@[\w.-]++>)"),  # HTML
    "]:": re.compile(r":(?<=\]:)"),  # a reference definition
    "~": re.compile(r"~(?<!~~)(?!~)"),  # ~5 to ~6
    "__": re.compile(r"__(?<!___)[a-z][a-z0-9_]{0,60}__(?!\w)"),  # __init__
}
_BACKSLASHES = re.compile(
    r"""\\(?:
      (?P<path>                                 # or a pattern: the rest of its word is literal
        (?: (?<!\\\\) (?=[^\W_])                # \d+\.\d+
          | (?<=\b[A-Za-z]:\\) (?!\\)           # C:\_old
          | (?<!\S\\) \\ (?=[\w.-]{1,63}\\\w)   # \\server\share
        ) [^ \n]*+ )
    | (?P<escaped>[*_~])
    | \\
    )""",
    re.VERBOSE,
)
_CJK = re.compile("[\u2e80-\ud7ff\uff00-\uffef]")
# The runs of marks that CommonMark may misread. Those next to a space are mostly not among them.
_DOUBTFUL_RUNS = {
    "*": re.compile(r"\*(?:(?<=[^\s*]\*)\**+(?=\S)|(?<!\*\*)(?=[),]))"),
    "_": re.compile(r"_(?<=[^\w\s]_)_*+(?=\S)"),
}
# Stars and underscores that belong to a formula, a glob or a pattern.
_OPERATOR = re.compile(
    rf"""
      (?<=[A-Za-z0-9)\]\\]) [*_]            # 2*3, x**2, (a)*b
    | (?<={_BACKSLASH}) [*_]                # C:\path\*
    | (?<=[/.=]) (?:\*(?!\*) | _)           # src/*.py, .*foo, /_static
    | (?<=/) \*\*/                          # src/**/test
    | \*[),] | (?<=")\*" | (?<=')\*'        # count(*), "*"
    """,
    re.VERBOSE,
)
# Further nesting is text, unless it is a rule: the parser walks all the levels for every line.
_TOO_DEEP = re.compile(
    r"\n(?:[ \t]*+(?:>|[-+*][ \t]|\d{1,9}[.)][ \t])){20}(?![- \t]*+$|[* \t]*+$)", re.MULTILINE
)
# From the ruler of a table with many columns to the next empty line.
_WIDE_TABLE = re.compile(r"\|(?:[-: \t]++\|){5}[^\n]*+(?:\n[^\n]++)*+")
# The parser sees a table right below text only if it has a left border.
_OPEN_HEADER = re.compile(r"\n[ >]*+(?=(?:\*\*|`)?(?!\d+[.)])\w.*+\n[ >|]*+:?-++:? *+\|)")
# A tab there would keep the fence from closing.
_SPACE_AFTER_FENCE = re.compile(r"(```|~~~)[ \t]++$", re.MULTILINE)
_FENCE = re.compile(rb"(`{3,}|~{3,})(.*)")


def shielded(source: str) -> bytes:
    """The source with stand-ins for what is not syntax, in the bytes that events count."""
    source = _BACKSLASHES.sub(_shielded_backslashes, without_signs(source))
    for mark, pattern in _NOT_SYNTAX.items():
        if mark in source:
            source = pattern.sub(hidden, source)
    for mark, pattern in _DOUBTFUL_RUNS.items():
        if mark in source:
            source = pattern.sub(_shielded_run, source)
    source = _TOO_DEEP.sub(lambda marks: marks[0] + AS_PUNCTUATION, f"\n{source}")[1:]
    if "\t" in source:
        source = _SPACE_AFTER_FENCE.sub(r"\1", source)
    if "|" in source:
        source = _OPEN_HEADER.sub(rf"\g<0>{BORDER}", _WIDE_TABLE.sub(_shielded_table, source))
    return source.encode()


def read(source: bytes) -> Iterator[Event]:
    return _PARSER.events_with_range(source.decode(), merge_text=True)


@contextmanager
def surviving_panics() -> Iterator[None]:
    """A bug in the parser arrives as a BaseException, which would end the whole process."""
    try:
        yield
    except BaseException as error:
        if type(error).__name__ != "PanicException":  # the class cannot be imported
            raise


def fence_at(source: bytes, start: int) -> tuple[str, str]:
    """A fenced block's opening marks and the rest of their line, as written."""
    fence = _FENCE.search(source, start)
    assert fence
    return fence[1].decode(), restored(fence[2].decode()).strip()


def open_fence(source: str) -> str:
    """The marks of the fence that would swallow a further paragraph, if there is one."""
    # A new paragraph ends every block, except a fence that is in no list or quote.
    continued = shielded(f"{source}\n\nmore")
    with surviving_panics():
        [(last, place)] = deque(read(continued), maxlen=1)
        if last == {"End": "CodeBlock"}:
            return fence_at(continued, place["start"])[0]
    return ""


def _shielded_backslashes(found: re.Match[str]) -> str:
    if found["escaped"]:  # hidden, so that no later pattern takes it for a mark
        return "\\" + stand_in(found["escaped"])
    if found["path"] is None:
        return found[0]
    return found[0].replace("\\|", PIPE_IN_PATTERN).replace("\\", _BACKSLASH)


def _shielded_run(found: re.Match[str]) -> str:
    """Emphasis that no operator opens, and that works beside CJK punctuation."""
    source, run, (start, end) = found.string, found[0], found.span()
    before, after = source[start - 1 : start].strip(), source[end]
    # CommonMark wants a space next to marks that touch punctuation, and CJK text has no spaces.
    if before and run[0] == "*" and _CJK.search(before + after):
        return run if (before + after).isalnum() else AS_LETTER + run + AS_LETTER
    if not start or not _OPERATOR.match(source, start):
        return run
    # A run between a letter and punctuation can close emphasis, but not open it.
    if before.isalnum():
        return run if after in punctuation else run + AS_PUNCTUATION
    return AS_LETTER + run if before and category(after)[0] in "PS" else stand_in(run)


def _shielded_table(found: re.Match[str]) -> str:
    """The parser fills up short rows, so a wide table of them would cost its whole area."""
    rows = found[0].split("\n")
    area = len(rows) * max(row.count("|") for row in rows)
    return found[0].replace("|", stand_in("|")) if area > 2 * len(found[0]) else found[0]
