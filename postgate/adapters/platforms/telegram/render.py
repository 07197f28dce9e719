"""Content as Bot API parameters. Explicit entities leave Telegram nothing to parse."""

import re
from bisect import bisect_left
from collections.abc import Sequence

from postgate.adapters.platforms.telegram.api import Json
from postgate.domain.content import Content, Span, utf16_length
from postgate.domain.platform import Destination

MAX_ENTITIES = 100  # Telegram ignores any more
BUTTONS_PER_ROW = 3

_ENTITY_TYPES = {
    "bold": "bold",
    "italic": "italic",
    "strike": "strikethrough",
    "code": "code",
    "pre": "pre",
    "link": "text_link",
    "quote": "blockquote",
}
# Telegram looks for no mention in these.
_OPAQUE = ("code", "pre", "link")
# Telegram cuts these into pieces at the edges of other entities, and every piece counts.
_EMPHASIS = ("bold", "italic", "strike")

# What Telegram removes from a text, before it looks for mentions.
_REMOVED = re.compile("[\r\u2028-\u202e\u030a\u0333\u033f]")
# A web address is matched too, since a name in its path is no mention.
_ADDRESS_OR_NAME = re.compile(
    r"(?<![^\s(])https?://(?:[a-z0-9]{1,63}(?:-[a-z0-9]{1,63}){0,8}\.){1,8}[a-z]{2,24}/"
    r"[A-Za-z0-9_/.~%@?=&#+-]*"
    r"|(?P<name>(?<!\w)@[A-Za-z0-9_]{3,})"
)
_ASTRAL = re.compile("[\U00010000-\U0010ffff]")
_UNRELIABLE = re.compile(rf"[\s\x00-\x1f\u200b-\u200f\ufeff]|{_REMOVED.pattern}")


def address(to: Destination) -> Json:
    if to.thread.isdecimal():
        return {"chat_id": to.chat, "message_thread_id": int(to.thread)}
    return {"chat_id": to.chat}


def render(content: Content) -> Json:
    text = content.text
    # Other schemes either mention someone (tg://user) or make Telegram refuse the message.
    spans = [
        span
        for span in content.spans
        if span.style != "link" or span.value.lower().startswith(("http://", "https://"))
    ]
    if "@" in text:
        text, spans = _without_mentions(*_cleaned(text, spans))
    params: Json = {"text": text, "link_preview_options": {"is_disabled": True}}
    if spans:
        params["entities"] = _entities(text, spans)
    if content.buttons:
        keys = [{"text": button.label, "callback_data": button.data} for button in content.buttons]
        rows = [keys[at : at + BUTTONS_PER_ROW] for at in range(0, len(keys), BUTTONS_PER_ROW)]
        params["reply_markup"] = {"inline_keyboard": rows}
    return params


def reads_as(shown: str, content: Content) -> bool:
    """Whether `shown` is what Telegram's trimming and clean-up could make of the content."""
    return _UNRELIABLE.sub("", shown) == _UNRELIABLE.sub("", render(content)["text"])


def _cleaned(text: str, spans: list[Span]) -> tuple[str, list[Span]]:
    gaps = [found.start() for found in _REMOVED.finditer(text)]
    moved = [
        Span(
            s.style, s.start - bisect_left(gaps, s.start), s.end - bisect_left(gaps, s.end), s.value
        )
        for s in spans
    ]
    return _REMOVED.sub("", text), [span for span in moved if span.start < span.end]


def _without_mentions(text: str, spans: list[Span]) -> tuple[str, list[Span]]:
    """Show each @name as code, which notifies nobody and copies as it was written.

    When entities run out, emphasis goes first. Names that still have none get a look-alike @.
    """
    names = [found.span() for found in _ADDRESS_OR_NAME.finditer(text) if found["name"]]
    if not names:
        return text, spans
    guards = [Span("code", start, end) for start, end in _exposed(names, spans, len(text))]
    spans = sorted([*spans, *guards], key=lambda span: (span.start, -span.end))
    if _most_pieces(spans) <= MAX_ENTITIES:
        return text, spans
    spans = [span for span in spans if span.style not in _EMPHASIS][:MAX_ENTITIES]
    characters = list(text)
    for start, _ in _exposed(names, spans, len(text)):
        characters[start] = "\N{FULLWIDTH COMMERCIAL AT}"
    return "".join(characters), spans


def _exposed(
    names: Sequence[tuple[int, int]], spans: Sequence[Span], size: int
) -> list[tuple[int, int]]:
    covered = bytearray(size)
    for span in spans:
        if span.style in _OPAQUE:
            covered[span.start : span.end] = b"\1" * (span.end - span.start)
    return [(start, end) for start, end in names if not any(covered[start:end])]


def _most_pieces(spans: Sequence[Span]) -> int:
    pieces = 0
    emphasis_ends: list[int] = []
    for span in spans:
        emphasis_ends = [end for end in emphasis_ends if end > span.start]
        pieces += 1 + 2 * len(emphasis_ends)
        if span.style in _EMPHASIS:
            emphasis_ends.append(span.end)
    return pieces


def _entities(text: str, spans: Sequence[Span]) -> list[Json]:
    # Telegram counts UTF-16 units, of which these characters take two.
    has_pairs = utf16_length(text) > len(text)
    pairs = [found.start() for found in _ASTRAL.finditer(text)] if has_pairs else []
    entities = []
    for span in spans:
        start, end = span.start, span.end
        if pairs:
            start, end = start + bisect_left(pairs, start), end + bisect_left(pairs, end)
        entity = {"type": _ENTITY_TYPES[span.style], "offset": start, "length": end - start}
        if span.value:
            entity["url" if span.style == "link" else "language"] = span.value
        entities.append(entity)
    return entities
