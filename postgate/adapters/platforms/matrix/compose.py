"""The content of the events that postgate sends."""

from typing import Any

import msgspec

from postgate.adapters.html import to_html
from postgate.adapters.platforms.matrix.events import KEY_FIELD
from postgate.domain.content import Content, File, TextLimit
from postgate.domain.platform import Destination

FALLBACK_CHARS = 100
INLINE_IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp")


def _shown(content: Content) -> dict[str, Any]:
    # With `m.mentions` present, servers do not search the body for names or @room.
    fields: dict[str, Any] = {"msgtype": "m.text", "body": content.text, "m.mentions": {}}
    if content.spans:
        fields |= {"format": "org.matrix.custom.html", "formatted_body": to_html(content)}
    return fields


# An event may have 65,536 bytes as federated. The rest is left for an edit's fallback, ids of up
# to 255 bytes each, the references to earlier events, hashes and signatures.
TEXT_LIMIT = TextLimit(60_000, lambda content: len(msgspec.json.encode(_shown(content))))


def message(to: Destination, content: Content, key: str) -> dict[str, Any]:
    return _placed(to, _shown(content), key)


def attachment(to: Destination, file: File, mxc: str, key: str) -> dict[str, Any]:
    shown = {
        "msgtype": "m.image" if file.media_type in INLINE_IMAGES else "m.file",
        "body": file.name,
        "filename": file.name,
        "url": mxc,
        "info": {"mimetype": file.media_type, "size": file.size},
        "m.mentions": {},
    }
    return _placed(to, shown, key)


def _placed(to: Destination, shown: dict[str, Any], key: str) -> dict[str, Any]:
    fields = shown | {KEY_FIELD: key}
    if to.thread:
        fields["m.relates_to"] = {
            "rel_type": "m.thread",
            "event_id": to.thread,
            "m.in_reply_to": {"event_id": to.reply_to or to.thread},
            "is_falling_back": not to.reply_to,
        }
    elif to.reply_to:
        fields["m.relates_to"] = {"m.in_reply_to": {"event_id": to.reply_to}}
    return fields


def replacement(message_id: str, content: Content, key: str) -> dict[str, Any]:
    """Only clients that cannot apply edits show the outer body, so it is kept short."""
    more = "…" if len(content.text) > FALLBACK_CHARS else ""
    return _shown(Content(f"* {content.text[:FALLBACK_CHARS]}{more}")) | {
        KEY_FIELD: key,
        "m.new_content": _shown(content),
        "m.relates_to": {"rel_type": "m.replace", "event_id": message_id},
    }
