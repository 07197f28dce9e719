from html.parser import HTMLParser

import pytest
from hypothesis import given

from postgate.adapters.html import to_html
from postgate.domain.content import Content, Span
from postgate.domain.markdown import parse
from tests.domain.contents import markdown, quick

TAGS = {
    "bold": ["strong"],
    "italic": ["em"],
    "strike": ["del"],
    "code": ["code"],
    "pre": ["pre", "code"],
    "link": ["a"],
    "quote": ["blockquote"],
}


class Reader(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.text, self.tags, self.unclosed = "", [], []
        self.feed(html)
        self.close()

    def handle_starttag(self, tag, attrs):
        if tag != "br":
            self.tags.append(tag)
            self.unclosed.append(tag)

    def handle_endtag(self, tag):
        assert self.unclosed.pop() == tag

    def handle_data(self, data):
        self.text += data


@pytest.mark.parametrize(
    ("source", "html"),
    [
        ("**a *b***~~c~~`<d>`", "<strong>a <em>b</em></strong><del>c</del><code>&lt;d&gt;</code>"),
        ("a & b\n\n<img src=x>", "a &amp; b<br><br>&lt;img src=x&gt;"),
        ("- a\n  - b", "• a<br>&nbsp;&nbsp;• b"),
        ("a\n\n> b\n> c\n\nd", "a<blockquote>b<br>c</blockquote>d"),
        ("```py\na\n  b\n```", '<pre><code class="language-py">a\n  b</code></pre>'),
        ("[a](https://b.example?c&d)", '<a href="https://b.example?c&amp;d">a</a>'),
    ],
)
def test_content_becomes_matrix_html(source, html):
    assert to_html(parse(source)) == html


@pytest.mark.parametrize("style", ["link", "pre"])
def test_a_value_cannot_leave_its_attribute(style):
    html = to_html(Content("a", (Span(style, 0, 1, '"><img src=x>'),)))
    assert Reader(html).tags == TAGS[style]


@quick
@given(markdown().map(parse))
def test_tags_come_only_from_spans_and_the_text_is_whole(content):
    page = Reader(to_html(content))
    assert page.tags == [tag for span in content.spans for tag in TAGS[span.style]]
    assert page.unclosed == []
    assert "".join(page.text.split()) == "".join(content.text.split())
