"""Feishu's messages, and what a person meant by one."""

import html
import mimetypes
import re
from collections.abc import Iterator
from typing import Any, NamedTuple
from urllib.parse import quote

from msgspec import Struct, field

from postgate.adapters.platforms.feishu.api import message_path
from postgate.adapters.platforms.shared.calls import parse
from postgate.adapters.platforms.shared.markup import ZERO_WIDTH_SPACE, spelled_out
from postgate.domain.inbound import FileRef, Message, Quote, Sender
from postgate.domain.text import storable

UNREADABLE = "I can read text, images, files and voice messages, but not this kind of message."
_MENTION = re.compile(r"@_user_\d+|@_all")
_LEADING_MENTION = re.compile(r"\s*(@_user_\d+)")


class Bot(NamedTuple):
    app_id: str
    open_id: str


class Author(Struct):
    id: str = ""
    sender_type: str = "user"


class Mention(Struct):
    key: str
    id: str = ""
    name: str = ""


class Body(Struct):
    content: str = ""


class Item(Struct):
    """A message as the history gives it. Events are brought into the same form."""

    message_id: str
    chat_id: str = ""
    msg_type: str = ""
    create_time: str = ""
    root_id: str = ""
    parent_id: str = ""
    thread_id: str = ""
    deleted: bool = False
    sender: Author = field(default_factory=Author)
    body: Body = field(default_factory=Body)
    mentions: list[Mention] | None = None

    @property
    def created_at(self) -> float:
        return int(self.create_time) / 1000 if self.create_time.isdecimal() else 0.0

    @property
    def thread(self) -> str:
        """A thread is named by its first message, since only a reply can be posted into it."""
        return (self.root_id or self.message_id) if self.thread_id else ""

    @property
    def quoted_id(self) -> str:
        """In a thread, every message names the first one as its parent."""
        return "" if self.thread_id else self.parent_id

    @property
    def content(self) -> dict[str, Any]:
        return parse(self.body.content, dict[str, Any]) or {}

    def is_from(self, bot: Bot) -> bool:
        return self.sender.id in bot


def to_message(item: Item, bot: Bot, *, direct: bool, quoted: Item | None) -> Message | None:
    if item.deleted or item.msg_type == "system" or not item.sender.id or item.is_from(bot):
        return None
    ours = {mention.key for mention in item.mentions or () if mention.id in bot}
    text = _text(item)
    if (leading := _LEADING_MENTION.match(text)) and leading[1] in ours:
        text = text[leading.end() :]
    text, files = _with_names(text, item).strip(), tuple(_files(item))
    reply = _quote(quoted, bot) if quoted else None
    return Message(
        chat=item.chat_id,
        thread=item.thread,
        id=item.message_id,
        sender=Sender(item.sender.id, is_bot=item.sender.sender_type != "user"),
        text=text,
        direct=direct,
        addressed=direct or bool(ours) or bool(reply and reply.ours),
        quote=reply,
        files=files,
        unreadable="" if text or files or item.msg_type in ("text", "post") else UNREADABLE,
    )


def _quote(item: Item, bot: Bot) -> Quote:
    return Quote(_with_names(_text(item), item).strip(), ours=item.is_from(bot))


def nodes(value: Any) -> Iterator[dict[str, Any]]:
    """Every object in a rich text or a card, in reading order."""
    pending = [value]
    while pending:
        node = pending.pop()
        if isinstance(node, dict):
            yield node
            pending += reversed(node.values())
        elif isinstance(node, list):
            pending += reversed(node)


def _text(item: Item) -> str:
    content = item.content
    if item.msg_type == "post":
        lines = ("".join(map(_piece, nodes(line))) for line in _lines(content))
        return "\n".join((_string(content, "title"), *lines))
    if item.msg_type == "interactive":
        return "\n".join(filter(None, map(_card_piece, nodes(content.get("body", content)))))
    return _string(content, "text") if item.msg_type == "text" else ""


def _lines(post: dict[str, Any]) -> list[Any]:
    lines = post.get("content")
    return lines if isinstance(lines, list) else []


def _piece(node: dict[str, Any]) -> str:
    text = _string(node, "text")
    match node.get("tag"):
        case "at":
            return _string(node, "user_id")
        case "a":
            return spelled_out(text, _string(node, "href"))
        case "code_block":
            return f"```\n{text.rstrip()}\n```"
    return text


def _card_piece(node: dict[str, Any]) -> str:
    text = _string(node, "content") or _string(node, "text")
    return html.unescape(text).replace(ZERO_WIDTH_SPACE, "")


def _with_names(text: str, item: Item) -> str:
    names = {"@_all": "@all"} | {each.key: f"@{each.name}" for each in item.mentions or ()}
    return storable(_MENTION.sub(lambda found: names.get(found[0], found[0]), text))


def _files(item: Item) -> Iterator[FileRef]:
    if item.msg_type not in ("image", "file", "audio", "media", "post"):
        return
    resources = f"{message_path(item.message_id)}/resources"
    content = item.content
    for node in nodes(_lines(content) if item.msg_type == "post" else content):
        # A video has both keys: its image is only the cover.
        if key := _string(node, "file_key"):
            ref = f"{resources}/{quote(key, safe='')}?type=file"
            if item.msg_type == "audio":
                yield FileRef(ref, "voice.ogg", "audio/ogg", voice=True)
            else:
                name = _string(node, "file_name") or "video.mp4"
                yield FileRef(
                    ref, name, mimetypes.guess_type(name)[0] or "application/octet-stream"
                )
        elif key := _string(node, "image_key"):
            yield FileRef(
                f"{resources}/{quote(key, safe='')}?type=image", "image.jpg", "image/jpeg"
            )


def _string(node: dict[str, Any], name: str) -> str:
    value = node.get(name)
    return storable(value) if isinstance(value, str) else ""
