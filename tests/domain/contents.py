"""Generated Markdown, and the rules that all content obeys."""

from hypothesis import settings
from hypothesis import strategies as st

quick = settings(derandomize=True, deadline=None, database=None, max_examples=300)

MARKS = [
    *("*", "**", "_", "__", "~~", "`", "``", "\\", "[", "]", "![", "(", ")", "<", ">", "&", "|"),
    *(" ", " ", "  ", "\t", "\n", "\n", "\n\n", "\r\n", "\n    ", "\n  ", ". ", "。", ": ", '"'),
    *("\n# ", "\n- ", "\n  - ", "\n7. ", "\n> ", "\n```", "\n```\n", "\n~~~", "\n---\n", "\n="),
    *("\n|-|-|\n", "\n-|-\n", "](http://a.example)", "](tg://user)", '](http://a.example "', '")'),
    *(
        "]()",
        "]: ",
        "<b>",
        "</code>",
        "C:\\",
        "\n" + ">" * 25,
        "\n" + "- " * 12,
        "🦊",
        "👍🏽",
        "名",
    ),
]


@st.composite
def markdown(draw):
    """Marks in any order, around the words w0w, w1w, w2w..."""
    pieces = draw(st.lists(st.sampled_from(MARKS) | st.none(), min_size=8, max_size=60))
    return "".join(piece or f"w{number}w" for number, piece in enumerate(pieces))


def styled(content):
    return [(span.style, content.text[span.start : span.end]) for span in content.spans]


def assert_valid_spans(content):
    around = []
    previous_start = 0
    for span in content.spans:
        assert previous_start <= span.start < span.end <= len(content.text)
        previous_start = span.start
        around = [outer for outer in around if outer.end > span.start]
        for outer in around:
            assert span.end <= outer.end
            assert outer.style not in ("code", "pre", span.style)
        around.append(span)
