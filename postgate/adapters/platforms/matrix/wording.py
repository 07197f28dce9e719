"""What a message says once the conventions of Matrix clients are taken out of it."""

import html
import re
from typing import NamedTuple
from urllib.parse import unquote

from postgate.adapters.platforms.matrix.events import FILE_TYPES, Event
from postgate.adapters.platforms.shared.commands import as_command

# Stricter than the specification's "> ", which would also remove a quotation that the person typed.
_REPLY_FALLBACK = re.compile(r"> (?:\* )?<@.*\n(?:>.*\n)*\n?")
_LINK = re.compile(r"""<a\s[^<>]{0,200}?href=["']([^"'<>]*)["'][^<>]{0,200}>([^<]*)""")
_MARKDOWN_LINK = re.compile(r"\[[^\]]*\]\(([^)\s]*)\)")
_USER_ADDRESS = re.compile(r"(?:https://matrix\.to/#/@|matrix:u/)([^?]+)")
_END_OF_NAME = r"(?![\w-]|[.:'’]\w)"
_EMOJI_VARIANTS = re.compile("[\ufe0e\ufe0f\U0001f3fb-\U0001f3ff]")


class Said(NamedTuple):
    text: str
    to_us: bool


def current_text(event: Event) -> str:
    """The text after the latest edit, without the quotation that older clients put in a reply."""
    edit = event.unsigned.relations.edit
    if edit and edit.content.new_content:
        return edit.content.new_content.body
    body = event.content.body
    fallback = event.relation.in_reply_to and _REPLY_FALLBACK.match(body)
    return body[fallback.end() :] if fallback else body


def said(event: Event, me: str, my_name: str) -> Said:
    text = current_text(event).strip()
    # The body of a file is its name, unless `filename` differs: then it is a caption.
    if event.content.msgtype in FILE_TYPES and event.content.filename in (None, event.content.body):
        text = ""
    markup = (event.content.formatted_body or "").rpartition("</mx-reply>")[2]
    pills = [html.unescape(name) for url, name in _LINK.findall(markup) if _user_at(url) == me]
    if mentions := event.content.mentions:
        mentioned = bool(pills) or me in mentions.user_ids
    else:
        mentioned = bool(pills or re.search(re.escape(me) + _END_OF_NAME, text))
    if called := _leading_call(text, me, [*pills[:1], my_name], mentioned):
        text = text[called:].lstrip(":,").lstrip() or text
    command = as_command(text)
    return Said(command or text, bool(mentioned or called or command))


def plain_emoji(key: str) -> str:
    """Clients differ on the variation selector, and people on the skin tone."""
    return _EMOJI_VARIANTS.sub("", key)


def _leading_call(text: str, me: str, names: list[str], mentioned: bool) -> int:
    """The length of the name that the text opens with, if it is ours."""
    if (link := _MARKDOWN_LINK.match(text)) and _user_at(link[1]) == me:
        return link.end()
    name = "|".join(re.escape(name) for name in names if name) or re.escape(me)
    # A bare name may be an ordinary word: it takes a mention or punctuation to make it a call.
    bare = f"(?:{name})" if mentioned else f"(?:{name})(?=[:,])"
    call = re.match(f"(?:{re.escape(me)}|@(?:{name})|{bare}){_END_OF_NAME}", text, re.IGNORECASE)
    return call.end() if call else 0


def _user_at(url: str) -> str:
    address = _USER_ADDRESS.match(unquote(url))
    return f"@{address[1]}" if address else ""
