import re

import pytest

from postgate.adapters.platforms.shared.commands import as_command
from postgate.adapters.platforms.shared.markup import Dialect
from postgate.domain.content import Content, Span

DIALECT = Dialect(
    escape=lambda text: re.sub(r"[*_`]", r"\\\g<0>", text),
    delimiters={"bold": "*", "italic": "_", "code": "`"},
)


@pytest.mark.parametrize(
    ("text", "spans", "rendered"),
    [
        ("a *b* c", [], r"a \*b\* c"),
        ("a b c", [("bold", 1, 4)], "a *b* c"),
        ("a\n\nb", [("bold", 0, 4)], "*a*\n\n*b*"),
        ("a b c", [("bold", 0, 5), ("bold", 0, 1), ("italic", 2, 3)], "*a _b_ c*"),
        ("gone", [("strike", 0, 4)], "gone"),
        ("a*b", [("code", 0, 3)], "`a*b`"),
        ("a`*b", [("code", 0, 4)], r"a\`\*b"),
        ("```", [("pre", 0, 3, "py")], "```py\n`\u200b`\u200b`\u200b\n```"),
        ("x", [("pre", 0, 1, "```@all")], "```\nx\n```"),
        ("a\nb", [("quote", 0, 3), ("bold", 2, 3)], "> a\n> *b*"),
        ("here", [("link", 0, 4, "https://x.test/a")], "here (https://x.test/a)"),
        ("https://x.test", [("link", 0, 14, "https://x.test")], "https://x.test"),
    ],
)
def test_spans_become_delimiters_and_text_stays_text(text, spans, rendered):
    assert DIALECT.render(Content(text, tuple(Span(*span) for span in spans))) == rendered


@pytest.mark.parametrize(
    ("text", "command"),
    [("!stop", "/stop"), ("/agent main", "/agent main"), ("!stopped", None), ("!wow", None)],
)
def test_only_our_commands_may_begin_with_a_bang(text, command):
    assert as_command(text) == command
