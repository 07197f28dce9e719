import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from postgate.adapters.html import to_html
from postgate.domain.content import Button, Content, Span, TextLimit, utf16_length
from postgate.domain.markdown import parse
from postgate.domain.splitting import split
from tests.domain.contents import assert_valid_spans, markdown, quick, styled

BUTTONS = (Button("Retry", "retry"),)


def units(content):
    return utf16_length(content.text)


def rendered(content):
    return len(json.dumps([content.text, to_html(content), [b.label for b in content.buttons]]))


def texts(text, size):
    return [part.text for part in split(Content(text), TextLimit(size, units))]


def visible(*contents):
    """Each character that is not whitespace, with the formatting over it."""
    return [
        (character, [(s.style, s.value) for s in content.spans if s.start <= index < s.end])
        for content in contents
        for index, character in enumerate(content.text)
        if not character.isspace()
    ]


TELEGRAM = TextLimit(4096, units, 100)
limits = st.builds(TextLimit, st.integers(2, 60), st.just(units), st.integers(6, 9)) | st.builds(
    TextLimit, st.integers(220, 400), st.just(rendered), st.just(1000)
)


@pytest.mark.parametrize(
    ("text", "size", "parts"),
    [
        ("one two six\n\nten\nred. a b", 20, ["one two six", "ten\nred. a b"]),
        ("one two six\nten. red a b", 20, ["one two six", "ten. red a b"]),
        ('one "two six." ten red a', 20, ['one "two six."', "ten red a"]),
        ("一二三四五。」六七八九十", 10, ["一二三四五。」", "六七八九十"]),
        ("Hi.\n\none two six ten red", 20, ["Hi.\n\none two six ten", "red"]),
        ("see https://a.example/b", 20, ["see", "https://a.example/b"]),
        ("🇩🇪🇫🇷🇮🇹", 10, ["🇩🇪🇫🇷", "🇮🇹"]),
        ("abc👨‍👩‍👧", 9, ["abc", "👨‍👩‍👧"]),
        ("e\u0301\u0301\u0301", 3, ["e\u0301\u0301", "\u0301"]),
        ("a" + " \n" * 50 + "b", 5, ["a", "b"]),
        (" \n ", 5, []),
        ("", 5, []),
    ],
)
def test_a_cut_falls_on_the_best_boundary(text, size, parts):
    assert texts(text, size) == parts


def test_three_thousand_foxes_arrive_whole():
    assert texts("a" + "🦊" * 3000, 4096) == ["a" + "🦊" * 2047, "🦊" * 953]


def test_a_long_code_block_is_code_in_every_part_with_its_indentation():
    code = "\n".join(f"    total += measure(line_{number:03}, 1)" for number in range(200))
    parts = split(parse(f"```python\n{code}\n```"), TELEGRAM)
    assert len(parts) == 2
    assert "\n".join(part.text for part in parts) == code
    assert all(part.spans == (Span("pre", 0, len(part.text), "python"),) for part in parts)


@pytest.mark.parametrize(
    ("source", "parts"),
    [
        ("Try:\n```\naaaaaaaaaa\n\nbbbbbb\n```", ["Try:", "aaaaaaaaaa\n\nbbbbbb"]),
        ("```\naaaaaaaaaaaa\n\nb\n```\nand then more", ["aaaaaaaaaaaa\n\nb", "and then more"]),
    ],
)
def test_a_code_block_that_fits_one_part_is_not_cut(source, parts):
    assert [part.text for part in split(parse(source), TextLimit(20, units))] == parts


def test_bold_continues_across_a_cut():
    parts = split(parse("a **b < c & d** e"), TextLimit(7, units))
    assert [styled(part) for part in parts] == [[("bold", "b < c")], [("bold", "& d")]]


def test_too_many_spans_start_a_new_part():
    parts = split(parse("**a** " * 250), TELEGRAM)
    assert [len(part.spans) for part in parts] == [100, 100, 50]


def test_words_arrive_even_if_their_formatting_can_never_fit():
    parts = split(parse(f"[a b](https://a.example/{'x' * 200})"), TextLimit(100, rendered))
    assert parts == [Content("a b")]


def test_a_limit_without_room_for_one_character_is_an_error():
    with pytest.raises(ValueError, match="no room"):
        texts("🦊", 1)


def test_measuring_is_rare_and_bounded():
    measured = []

    def measure(content):
        measured.append(len(content.text))
        return 3 * len(content.text)

    parts = split(parse("Some **bold** words. " * 2000), TextLimit(1024, measure))
    assert max(measured) <= 1024
    assert len(measured) <= 5 * len(parts)


@quick
@given(markdown().map(parse), st.integers(8, 80), st.integers(2, 3))
def test_a_cut_depends_on_what_fits_and_not_on_how_the_measure_grows(content, size, power):
    steep = TextLimit(size**power, lambda part: units(part) ** power)
    assert split(content, steep) == split(content, TextLimit(size, units))


@quick
@given(markdown().map(parse), limits, st.sampled_from([(), BUTTONS]))
def test_parts_fit_and_hold_everything_in_order_with_its_formatting(content, limit, buttons):
    parts = split(Content(content.text, content.spans, buttons), limit)
    assert visible(*parts) == visible(content)
    for part in parts:
        assert part.text.strip()
        assert limit.measure(part) <= limit.size
        assert len(part.spans) <= limit.spans
        assert part.buttons == (buttons if part is parts[-1] else ())
        assert_valid_spans(part)


@quick
@given(markdown().map(parse), limits)
def test_appending_text_changes_only_the_last_part(content, limit):
    final = split(content, limit)
    for length in range(1, len(content.text), 7):
        spans = tuple(
            Span(span.style, span.start, min(span.end, length), span.value)
            for span in content.spans
            if span.start < length
        )
        settled = split(Content(content.text[:length], spans), limit)[:-1]
        assert settled == final[: len(settled)]


def test_a_streamed_answer_keeps_its_earlier_parts():
    lines = "".join(f"{number}. A **numbered** line\n" for number in range(1, 15))
    source = f"{lines}\n```py\n" + "    print(1)\n" * 30 + f"```\n{lines}"
    limit = TextLimit(150, units)
    final = split(parse(source), limit)
    for length in range(0, len(source), 5):
        # A mark that is not closed yet still counts as text, which can move the newest cut.
        settled = split(parse(source[:length]), limit)[:-2]
        assert settled == final[: len(settled)]
