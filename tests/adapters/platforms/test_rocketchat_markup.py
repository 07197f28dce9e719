"""What Rocket.Chat's own parser makes of rendered content."""

import json
import random
import subprocess
from pathlib import Path

from postgate.adapters.platforms.rocketchat.render import measure, render
from postgate.domain.content import Content, Span
from postgate.testing.conformance.checks.sending import MARKUP
from tests.peers import node_with
from tests.simulators import rocketchat

SCRIPT = Path(rocketchat.__file__).parent / "hooked_clients/with_message_parser.js"
PIECES = [*"*_~`#@>|[]()\\:!<. \n", "a", "é", "1", "all", "```", "||", ":smile:", "<t:1111111111>"]
PIECES += [" https://example.com/", "](https://example.org)", " a@b.co", "a_b", "/", "-"]
# A line that is written as a list's item may show as one, and an address as a link.
PROSE = {"PARAGRAPH", "PLAIN_TEXT", "LINE_BREAK", "LINK"}
PROSE |= {"ORDERED_LIST", "UNORDERED_LIST", "LIST_ITEM"}
STYLES = {"bold": "BOLD", "italic": "ITALIC", "strike": "STRIKE", "code": "INLINE_CODE"}
STYLES |= {"pre": "CODE", "quote": "QUOTE", "link": "LINK"}


def parsed(contents):
    node = node_with("message-parser", "@rocket.chat/message-parser@0.32.0")
    texts = json.dumps([render(content) for content in contents])
    return json.loads(subprocess.check_output([node, SCRIPT], input=texts, text=True))


def nodes(tree):
    """In reading order, with a link's label and without its address."""
    if isinstance(tree, list):
        for each in tree:
            yield from nodes(each)
    elif isinstance(tree, dict):
        yield tree
        yield from nodes(tree["value"]["label"] if tree["type"] == "LINK" else tree.get("value"))


def kinds(tree):
    return {node["type"] for node in nodes(tree)}


def shown(tree):
    return "".join(map(_words, nodes(tree)))


def _words(node):
    if node["type"] == "LIST_ITEM":
        return f"{node['number']}." if "number" in node else "-"
    return node["value"] if node["type"] == "PLAIN_TEXT" else ""


def letters(text):
    return "".join(text.replace("\N{ZERO WIDTH SPACE}", "").split())


def styled(text, style, before="", after=""):
    span = Span(style, len(before), len(before + text), "https://example.com/" * (style == "link"))
    return Content(before + text + after, (span,))


def noise(count):
    dice = random.Random(1)
    return [f"x{''.join(dice.choices(PIECES, k=dice.randint(1, 9)))} y" for _ in range(count)]


def test_text_that_looks_like_markup_stays_text_for_the_parser_and_the_simulator():
    contents = [Content(text) for text in (MARKUP, *noise(1500))]
    simulator = rocketchat.RocketChatSimulator()
    for content, tree in zip(contents, parsed(contents), strict=True):
        assert kinds(tree) <= PROSE, render(content)
        assert letters(shown(tree)) == letters(content.text), render(content)
        assert letters(simulator.visible(render(content))) == letters(content.text)


def test_each_style_is_read_as_that_style():
    trees = parsed([styled("two words", style, "before ", " after") for style in STYLES])
    for kind, tree in zip(STYLES.values(), trees, strict=True):
        assert kind in kinds(tree)
        assert letters(shown(tree)) == "beforetwowordsafter"


def test_addresses_and_names_are_sent_as_they_are():
    text = "(https://example.com/@a/~b_c#d), first_last@example.com http://localhost/_a_ a_b_c"
    assert render(Content(text)) == text


def test_the_measure_covers_the_text_and_never_shrinks_as_it_grows():
    for text in noise(500):
        sizes = [measure(Content(text[:end])) for end in range(len(text) + 1)]
        assert sizes == sorted(sizes)
        assert sizes[-1] >= len(render(Content(text)))


def test_styled_text_mentions_nobody():
    contents = [styled(text, style) for style in STYLES for text in noise(300)]
    simulator = rocketchat.RocketChatSimulator()
    for content, tree in zip(contents, parsed(contents), strict=True):
        assert not kinds(tree) & {"MENTION_USER", "MENTION_CHANNEL", "IMAGE"}, render(content)
        assert not simulator.mentioned(render(content))
