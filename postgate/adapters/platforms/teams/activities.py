"""Reading what Teams posts to the bot."""

import html
import re
from typing import Any

from msgspec import Struct, field

from postgate.adapters.platforms.shared.commands import as_command
from postgate.adapters.platforms.shared.webhooks import readable
from postgate.adapters.platforms.teams.connector import THREAD_MARK
from postgate.adapters.platforms.teams.files import Attachment, Files
from postgate.adapters.platforms.teams.render import PRESS_FIELD
from postgate.domain.inbound import Inbound, Message, Press, Quote, Sender

_MENTION = re.compile(r"<at\b[^<>]*>([^<]*)</at>")
_QUOTED = re.compile(r"<quoted messageId=[^<>]*>")


class Envelope(Struct, rename="camel"):
    type: str
    channel_id: str
    service_url: str


class _Account(Struct, rename="camel"):
    id: str
    name: str | None = None
    aad_object_id: str | None = None
    role: str | None = None


class _Conversation(Struct, rename="camel"):
    id: str
    conversation_type: str = "personal"


class _Mention(Struct):
    mentioned: _Account
    text: str = ""


class _Quoted(Struct, rename="camel"):
    sender_id: str | None = None
    sender_name: str | None = None
    preview: str | None = None


class _QuotedReply(Struct, rename="camel"):
    quoted_reply: _Quoted


class Activity(Struct, rename="camel"):
    id: str
    conversation: _Conversation
    recipient: _Account
    author: _Account = field(name="from")
    text: str | None = None
    reply_to_id: str | None = None
    value: Any = None
    entities: list[Any] | None = None
    attachments: list[Any] | None = None


def read(activity: Activity, service_url: str, files: Files) -> list[Inbound]:
    author, bot = activity.author, activity.recipient.id
    if author.id == bot:
        return []
    chat, _, thread = activity.conversation.id.partition(THREAD_MARK)
    is_bot = author.role == "bot" or author.id.startswith("28:")
    sender = Sender(author.aad_object_id or author.id, author.name or "", is_bot)
    if isinstance(activity.value, dict) and isinstance(
        data := activity.value.get(PRESS_FIELD), str
    ):
        card = activity.reply_to_id or ""
        return [
            Press(
                chat=chat, thread=thread, id=activity.id, sender=sender, message_id=card, data=data
            )
        ]
    mentions = [
        m.text for m in readable(activity.entities or (), _Mention) if m.mentioned.id == bot
    ]
    attachments = readable(activity.attachments or (), Attachment)
    found = tuple(filter(None, (files.reference(each, service_url) for each in attachments)))
    text, quote = _text(activity.text or "", mentions), _quote(activity)
    direct = activity.conversation.conversation_type == "personal"
    message = Message(
        chat=chat,
        thread=thread,
        id=activity.id,
        sender=sender,
        text=as_command(text) or text,
        direct=direct,
        addressed=direct or bool(mentions) or bool(quote and quote.ours),
        quote=quote,
        unreadable="" if text or found else "I can read only text, pictures and files here.",
        files=found,
        context=service_url,
    )
    return [message]


def _text(text: str, mentions_of_the_bot: list[str]) -> str:
    text = _QUOTED.sub("", text).strip()
    for mention in mentions_of_the_bot:
        text = text.removeprefix(mention).lstrip().removeprefix("&nbsp;")
    return _MENTION.sub(lambda found: f"@{html.unescape(found[1])}", text).strip()


def _quote(activity: Activity) -> Quote | None:
    for reply in readable(activity.entities or (), _QuotedReply):
        quoted = reply.quoted_reply
        ours = quoted.sender_id == activity.recipient.id
        return Quote(quoted.preview or "", quoted.sender_name or "", ours)
    return None
