"""What Telegram does to a text and its entities."""

import re

from tests.simulators.telegram.faults import bad_request

MAX_ENTITIES = 100
EMPHASIS = {"bold", "italic", "underline", "strikethrough", "spoiler"}
OPAQUE = {"code", "pre", "text_link", "text_mention"}
TYPES = EMPHASIS | OPAQUE | {"blockquote", "expandable_blockquote"}

_REMOVED = re.compile("[\r\u2028-\u202e\u030a\u0333\u033f]")
_CONTROL = re.compile("[\x00-\x09\x0b\x0c\x0e-\x1f]")
_DETECTED = re.compile(
    r"(?P<url>\bhttps?://[\w.-]+\.[a-z]{2,}(?:/[^\s<>\"]*)?)"
    r"|(?P<mention>(?<!\w)@[A-Za-z0-9_]{4,32}\b)"
    r"|(?P<bot_command>(?<![\w/<>])/[A-Za-z0-9_]{1,64}(?:@[A-Za-z0-9_]{3,32})?(?![\w/<>]))"
)


def units(text):
    return len(text.encode("utf-16-le", "surrogatepass")) // 2


def covered_by(entity, text):
    start, end = 2 * entity["offset"], 2 * (entity["offset"] + entity["length"])
    return text.encode("utf-16-le", "surrogatepass")[start:end].decode("utf-16-le", "surrogatepass")


def detect(text, given=()):
    """The mentions, commands and addresses that Telegram finds by itself."""
    if "@" not in text and "/" not in text:
        return []
    opaque = [(e["offset"], e["offset"] + e["length"]) for e in given if e["type"] in OPAQUE]
    entities = []
    for found in _DETECTED.finditer(text):
        offset, length = units(text[: found.start()]), units(found[0])
        if not any(start < offset + length and offset < end for start, end in opaque):
            entities.append({"type": found.lastgroup, "offset": offset, "length": length})
    return entities


def accept(raw, entities):
    """The text and entities as they will be shown, or Telegram's error."""
    if len(raw.encode()) > 32768:
        raise bad_request("text is too long")
    entities = [_checked(entity, raw) for entity in entities]
    cleaned = _CONTROL.sub(" ", _REMOVED.sub("", raw)).rstrip(" \n")
    if not cleaned.strip(" \n\xa0\u200b\u200c\u200d\u200e\u200f\ufeff"):
        raise bad_request("message text is empty")
    # White space at the front stays if it is formatted.
    indent = len(cleaned) - len(cleaned.lstrip(" \n"))
    indent = min([indent, *(entity["offset"] for entity in entities)])
    text = cleaned[indent:]
    if len(text) > 4096:
        raise bad_request("message is too long")
    if text != raw:
        entities = [_moved(entity, raw, indent, units(text)) for entity in entities]
    entities = _in_order(entity for entity in entities if entity["length"] > 0)
    kept = _within_limit(entities)
    return text, _in_order(kept + detect(text, kept))


def _in_order(entities):
    return sorted(entities, key=lambda entity: (entity["offset"], -entity["length"]))


def _within_limit(entities):
    """Emphasis is cut in pieces around what it holds, and pieces past the limit are ignored."""
    pieces, ends = 0, []
    for index, entity in enumerate(entities):
        ends = [end for end in ends if end > entity["offset"]]
        pieces += 1 + (len(ends) if entity["type"] in OPAQUE else 0)
        if pieces > MAX_ENTITIES:
            return entities[:index]
        if entity["type"] in EMPHASIS:
            ends.append(entity["offset"] + entity["length"])
    return entities


def _checked(entity, text):
    if entity.get("type") not in TYPES:
        raise bad_request("can't parse MessageEntity: Unsupported type specified")
    offset, end = entity["offset"], entity["offset"] + entity["length"]
    where = f"entity beginning at UTF-16 offset {offset}"
    if not 0 <= offset <= end <= units(text):
        raise bad_request(f"{where} ends after the end of the text at UTF-16 offset {end}")
    if re.search("[\ud800-\udfff]", covered_by(entity, text)):
        raise bad_request(f"{where} ends in a middle of a UTF-16 symbol")
    if entity["type"] != "text_link":
        return entity
    url = entity["url"]
    if user := re.fullmatch(r"tg://user\?id=(\d+)", url):
        person = {"id": int(user[1]), "is_bot": False, "first_name": "Someone"}
        return {"type": "text_mention", "offset": offset, "length": end - offset, "user": person}
    if not re.match(r"(?i)tg://|(https?://)?[\w-]+(\.[\w-]+)+(:\d+)?([/?#]|$)", url):
        raise bad_request(f"entity URL '{url}' is invalid: Wrong HTTP URL")
    return entity


def _moved(entity, raw, indent, size):
    def place(offset):
        before = covered_by({"offset": 0, "length": offset}, raw)
        return min(units(_REMOVED.sub("", before)) - indent, size)

    start, end = place(entity["offset"]), place(entity["offset"] + entity["length"])
    return {**entity, "offset": start, "length": end - start}
