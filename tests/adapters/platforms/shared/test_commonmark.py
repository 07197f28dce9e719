from hypothesis import given, settings
from hypothesis import strategies as st

from postgate.adapters.platforms.shared.commonmark import commonmark
from postgate.domain.content import Content, Span
from postgate.domain.markdown import parse
from tests.simulators.commonmark import read

PIECES = [*"a中1.-+=#>*_`~|![]()\\&;: \n\t", "<at id=all>", "```", "&lt;", "**", "\n\n", "    "]
SOURCES = st.lists(st.sampled_from([*PIECES, "[x](https://e.com/)"]), max_size=25).map("".join)
QUICK = settings(derandomize=True, max_examples=300, deadline=None)


def shown(content):
    return read(commonmark().render(content))


@QUICK
@given(SOURCES)
def test_plain_text_stays_plain(text):
    seen = shown(Content(text))
    assert seen.text.split() == text.split()
    assert set(seen.kinds) <= {
        "paragraph_open",
        "paragraph_close",
        "text",
        "softbreak",
        "hardbreak",
    }


@QUICK
@given(SOURCES)
def test_no_markdown_yields_a_tag_an_image_or_a_table(source):
    seen = shown(parse(source))
    assert not seen.tags
    assert not {"image", "table_open"} & set(seen.kinds)


def test_bold_holds_between_punctuation_and_a_letter():
    seen = shown(Content("注意：内容", (Span("bold", 0, 3),)))
    assert (seen.text, "strong_open" in seen.kinds) == ("注意：内容", True)


def test_a_link_is_no_image_and_only_for_the_web():
    assert shown(Content("!a", (Span("link", 1, 2, "https://e.com/(b)"),))).links == [
        "https://e.com/%28b%29"
    ]
    seen = shown(Content("a", (Span("link", 0, 1, "dtmd://client/sendMessage"),)))
    assert (seen.text, seen.links) == ("a (dtmd://client/sendMessage)", [])


def test_a_bare_address_is_left_whole():
    address = "https://e.com/a_b?c=1&d=2"
    assert commonmark().render(Content(address)) == address


def test_a_block_within_a_line_is_still_a_block():
    seen = shown(Content("see *x* here", (Span("pre", 4, 7),)))
    assert "fence" in seen.kinds
    assert "*x*" in seen.text
