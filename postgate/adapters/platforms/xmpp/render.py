"""Content in XEP-0393's styling, which has no escapes."""

import re
from xml.etree.ElementTree import Element

from postgate.adapters.platforms.shared.markup import ZERO_WIDTH_SPACE, Dialect
from postgate.adapters.platforms.xmpp.stanzas import STYLING, element
from postgate.domain.content import Content, TextLimit

_NOT_IN_XML = re.compile("[\x00-\x08\x0b-\x1f\ufffe\uffff]")
# A directive opens only at the start of a word, and a quotation at the start of a line.
_DIRECTIVE = re.compile(r"[*_~`>](?<!\S.)(?<![^\n]>)")
_DIALECT = Dialect(
    escape=lambda text: _DIRECTIVE.sub(lambda mark: ZERO_WIDTH_SPACE + mark[0], text),
    delimiters={"bold": "*", "italic": "_", "strike": "~", "code": "`"},
)


def legal(text: str) -> str:
    """One such character would make the server close the stream."""
    return _NOT_IN_XML.sub("", text)


def body_of(content: Content) -> str:
    body = legal(_DIALECT.render(content) if content.spans else content.text)
    return ZERO_WIDTH_SPACE + body if body.startswith("/me ") or not body else body


def styling_of(content: Content) -> list[Element]:
    return [] if content.spans else [element(f"{STYLING}unstyled")]


def size_of(body: str) -> int:
    """In bytes on the wire, where each of these becomes an entity."""
    return len(body.encode()) + 5 * sum(map(body.count, "&<>'\""))


# Every server takes a stanza of 10,000 bytes (RFC 6120, 13.12). The rest is for the envelope,
# and for disarming nicknames.
LIMIT = TextLimit(8_000, lambda content: size_of(body_of(content)))
SPARE_BYTES = 600
