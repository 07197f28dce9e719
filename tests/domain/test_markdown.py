import re
import subprocess
import sys

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from postgate.domain import markdown_dialect
from postgate.domain.content import Content, Span
from postgate.domain.markdown import escape, parse, with_note
from postgate.domain.markdown_layout import lay_out
from postgate.domain.text import storable
from tests.domain.contents import MARKS, assert_valid_spans, markdown, quick, styled

any_text = st.lists(st.sampled_from([*MARKS, *"a1.-=+#:", "&amp;"]) | st.characters()).map("".join)


@pytest.mark.parametrize(
    ("source", "text", "spans"),
    [
        ("**a** *b* ~~c~~", "a b c", [("bold", "a"), ("italic", "b"), ("strike", "c")]),
        ("**a `*b*`**", "a *b*", [("bold", "a *b*"), ("code", "*b*")]),
        ("# A **b**\nc\n\n\nd\ne", "A b\nc\n\nd\ne", [("bold", "A b")]),
        ("**A**pp, **src/**", "App, src/", [("bold", "A"), ("bold", "src/")]),
        ("**注意：**这是**“它”**吗", "注意：这是“它”吗", [("bold", "注意："), ("bold", "“它”")]),
        ("**C:\\tmp\\**", "C:\\tmp\\", [("bold", "C:\\tmp\\")]),
        ("\\*a\\* C:\\\\b\\\\c &lt;", "*a* C:\\b\\c <", []),
        ("3. a\n   b\n   - c\n7. d\n\n8) e", "3. a\n   b\n   • c\n7. d\n\n8) e", []),
        ("a\n\n***\n\nb", "a\n\n──────────\n\nb", []),
        ("> a\nb\n> > c\n\nd", "a\nb\n> c\n\nd", [("quote", "a\nb\n> c")]),
        ("- a\n  > b\n- c", "• a\nb\n• c", [("quote", "b")]),
        ("1. a\n   ```\n   b\n     c\n   ```", "1. a\nb\n  c", [("pre", "b\n  c")]),
        ("a\n\n    b\n     c", "a\n\nb\n c", [("pre", "b\n c")]),
        ("So far:\n```py\nif a:\n    b", "So far:\nif a:\n    b", [("pre", "if a:\n    b")]),
        ("a\r\nb\x00\ud800", "a\nb\ufffd\ufffd", []),
        (" \n\t", "", []),
        ("```\na\n```\t\nb", "a\nb", [("pre", "a")]),
        ("```\na\n\n```\nb", "a\nb", [("pre", "a")]),
        ("1. a\n\n\t2) b\n\t3) c", "1. a\n\n   2) b\n   3) c", []),
        ("[`a`](b.md 'c')", "[a](b.md 'c')", [("code", "a")]),
        (
            "Sizes:\na | b\n-|-\n1|2",
            "Sizes:\na | b\n--+--\n1 | 2",
            [("pre", "a | b\n--+--\n1 | 2")],
        ),
    ],
)
def test_markdown_reads_as_a_chat_shows_it(source, text, spans):
    content = parse(source)
    assert (content.text, styled(content)) == (text, spans)


@pytest.mark.parametrize(
    "source",
    [
        "Rename **old_name to new_name (v2.1)!",
        "2*3*4, x**2 + y**2 and (a+b)*(c+d)*e",
        "__init__.py runs if __name__ == '__main__'",
        "C:\\path\\* and D:\\_old\\.cache\\ and \\\\server\\share\\*",
        "src/*/lib/*.py, src/**/a/**/b, .*foo.* and \\d+\\.\\d+",
        'count(*), sum(*), "*" or "*"',
        "https://a.example/_b_/c",
        "<script>alert(1)</script>\n<!-- aside -->",
        'See [this][1].\n\n[1]: https://a.example "Title"',
        "handlers[0](event) or handlers[1]()",
        "handlers[0](*args,*more)",
        "~5 km or ~6 km~, H~2~O",
        "grep '\\w\\|b'",
        "Not a table:\na | b\n-|-|-",
        "<%\ufdd02a% x\ufdd0x %&#xFDD0;2a%",
        "42.",
        "#",
    ],
)
def test_what_only_looks_like_markup_keeps_every_character(source):
    assert parse(source) == Content(source)


@quick
@given(any_text.map(storable).filter(lambda text: "`" not in text and "\r" not in text))
@example("a\nb|c\n-|-\n<b> [1]: __a__ 2*3 \\* C:\\_a \\d\\|~ 名：**a")
def test_code_is_shown_as_written(code):
    code = f"a{code}z".replace("~\t", "~")
    assert styled(parse(f"```\n{code}\n```")) == [("pre", code)]


@pytest.mark.parametrize(
    "address",
    [
        "tg://user?id=1",
        "javascript:alert(1)",
        "JaVa&#83;cript:alert(1)",
        "data:text/html,x",
        "matrix:u/ada:a.example",
        "//a.example",
        "https://matrix.to/#/@ada:a.example",
        "HTTPS://x@www.MATRIX.to.:443/#/@ada:a.example",
        "https://matrix%2Eto/#/@ada:a.example",
        "https://matrix。to/#/@ada:a.example",
        "https://matrix.to\\#/@ada:a.example",
        pytest.param("https://a.example/" + "x" * 3000, id="long"),
    ],
)
def test_other_addresses_stay_visible_and_are_no_links(address):
    for source in (f"[Ada]({address})", f"![Ada]({address})", f"<{address}>"):
        content = parse(source)
        assert content.spans == ()
        assert address[-8:] in content.text


@pytest.mark.parametrize(
    ("source", "text", "label", "address"),
    [
        ('[a](https://b.example/c "d")', "a (d)", "a", "https://b.example/c"),
        ("![cat](http://b.example/c.png)", "cat", "cat", "http://b.example/c.png"),
        ("![](http://b.example)", "http://b.example", "http://b.example", "http://b.example"),
        ("<ada@b.example>", "ada@b.example", "ada@b.example", "mailto:ada@b.example"),
        ("[a](<http://bü.example/ä b%20%>)", "a", "a", "http://xn--b-eha.example/%C3%A4%20b%20%25"),
        ("[a](http://[::1]:80/_b_/*c~[d])", "a", "a", "http://[::1]:80/_b_/*c~%5Bd%5D"),
        ("[![a](http://i)](http://b)", "a (http://i)", "a (http://i)", "http://b"),
    ],
)
def test_links_and_images_become_links(source, text, label, address):
    assert parse(source) == Content(text, (Span("link", 0, len(label), address),))


@pytest.mark.parametrize(
    ("info", "language", "text"),
    [("c++", "c++", "x"), ("py a.py", "py", "a.py\nx"), ('"><b>', "", '"><b>\nx')],
)
def test_a_fence_names_a_language_and_anything_else_is_shown(info, language, text):
    content = parse(f"```{info}\nx\n```")
    assert (content.text, content.spans[0].value) == (text, language)


def test_a_table_lines_up_wide_characters_and_keeps_surplus_cells():
    content = parse("|Name|N|\n|-|-:|\n|名前です|1|more|\n|**a\\|b**|200|")
    grid = "Name     |   N\n---------+-----+-----\n名前です |   1 | more\na|b      | 200"
    assert styled(content) == [("pre", grid)]


def test_a_pattern_in_a_table_loses_only_the_backslash_of_its_pipe():
    assert parse("|a|\n|-|\n|`\\d\\|\\w`|").text.endswith("\n\\d|\\w")


def test_a_wide_table_of_short_rows_is_not_filled_up():
    source = "|a" * 300 + "\n" + "|-" * 300 + "\nb" * 300
    assert parse(source) == Content(source)


def test_a_link_in_a_table_shows_its_address():
    assert "docs (https://a.example)" in parse("|a|\n|-|\n|[docs](https://a.example)|").text


def test_a_table_that_would_be_mostly_padding_is_not_padded():
    content = parse("|a|b|\n|-|-|\n|" + "x" * 500 + "|y|\n" + "|1|2|\n" * 50)
    assert content.text == "a | b\n" + "x" * 500 + " | y" + "\n1 | 2" * 50
    assert styled(content) == [("bold", "a | b")]


@pytest.mark.parametrize("unit", ["[", "![", "*a ", ">", "- ", "`a``", "[a](", "> # a\nb\n", "\\a"])
def test_thousands_of_marks_lose_no_word(unit):
    content = parse(unit * 3000 + " end")
    assert content.text.endswith("end")
    assert content.text.count("a") == unit.count("a") * 3000
    assert_valid_spans(content)


@pytest.mark.parametrize(
    "marks",
    [">" * 1000, "- " * 1000, "\n".join("  " * depth + "- a" for depth in range(100))],
    ids=["quotes", "items", "stairs"],
)
def test_deep_nesting_does_not_multiply_the_text(marks):
    assert len(parse(marks + "a\n" * 1000).text) < 50_000


def test_nesting_beyond_twenty_levels_is_text_but_a_long_rule_is_a_rule():
    assert parse("- " * 22 + "a").text == "• " * 20 + "- - a"
    assert parse("- " * 30).text == "─" * 10


def test_an_answer_that_breaks_the_parser_is_shown_as_written(monkeypatch):
    class PanicException(BaseException):
        pass

    class Broken:
        def events_with_range(self, source, merge_text):
            raise PanicException

    monkeypatch.setattr(markdown_dialect, "_PARSER", Broken())
    assert parse(with_note("**a** ```", "b")) == Content("**a** ```\n\n_b_")


@quick
@given(markdown())
def test_no_word_is_lost_or_moved_and_spans_are_valid(source):
    content = parse(source)
    shown = content.text
    for span in reversed(content.spans):
        if span.style == "pre":
            shown = shown[: span.start] + span.value + " " + shown[span.start :]
    assert sorted(re.findall(r"w\d+w", shown)) == sorted(re.findall(r"w\d+w", source))
    numbers = [int(number) for number in re.findall(r"w(\d+)w", content.text)]
    assert numbers == sorted(numbers)
    assert_valid_spans(content)


@quick
@given(any_text | st.text("ab1 .):-=#>!\n\t\x0b\x85\xa0\u2028", max_size=12))
def test_the_shortcut_for_plain_text_agrees_with_the_parser(source):
    source = storable(source).replace("\r", "")
    assert parse(source) == lay_out(source)


def test_plain_text_does_not_load_the_parser():
    script = (
        "import sys; from postgate.domain.markdown import parse;"
        "parse('Hello, Ada!\\n\\nIt is 5 - 3 = 2. '); sys.exit('pyromark' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


@quick
@given(any_text.map(storable))
@example("a:_b")
def test_escaped_text_shows_literally(text):
    assert parse(escape(text)) == Content(text)


@pytest.mark.parametrize("source", ["a", "```py\na", "````\na\n```", "~~~\na\n", "- ```\n  a"])
def test_a_note_follows_what_was_written_untouched(source):
    noted = parse(with_note(source, "Cut short."))
    assert noted.text == parse(source).text + "\n\nCut short."


@quick
@given(markdown() | st.just(""), st.sampled_from(["Cut short.", "(see *a_b*)", "__a__", "C:\\"]))
def test_a_note_is_always_an_italic_paragraph_of_its_own(source, note):
    content = parse(with_note(source, note))
    start = len(content.text) - len(note)
    assert content.text == note or content.text.endswith("\n\n" + note)
    assert [s for s in content.spans if s.end > start] == [Span("italic", start, start + len(note))]
