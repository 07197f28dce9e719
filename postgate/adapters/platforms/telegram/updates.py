"""Reading Telegram's updates."""

import logging
from collections.abc import Iterable
from typing import NamedTuple

from postgate.adapters.platforms.telegram.api import Json
from postgate.adapters.platforms.telegram.files import attached
from postgate.domain.inbound import Inbound, Message, Press, Quote, Sender
from postgate.domain.text import storable

log = logging.getLogger(__name__)

WANTED_UPDATES = ("message", "callback_query")

# An animation also has a `document` and a venue a `location`, so the order matters.
_ATTACHMENTS = {
    "photo": "a photo",
    "animation": "an animation",
    "video": "a video",
    "video_note": "a video message",
    "voice": "a voice message",
    "audio": "an audio file",
    "document": "a file",
    "sticker": "a sticker",
    "venue": "a place",
    "location": "a location",
    "contact": "a contact",
    "poll": "a poll",
    "checklist": "a checklist",
    "dice": "a dice roll",
    "game": "a game",
    "story": "a story",
    "paid_media": "paid media",
    "rich_message": "a rich message",
}


class Bot(NamedTuple):
    id: int
    username: str


def read_updates(updates: Iterable[Json], bot: Bot) -> list[Inbound]:
    items: list[Inbound] = []
    for update in updates:
        try:
            if item := _read(update, bot):
                items.append(item)
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            log.warning(
                "skipped Telegram update %r, which is malformed (%s)",
                update.get("update_id"),
                type(error).__name__,
            )
    return items


def topic_of(message: Json) -> str:
    """Replies in an ordinary supergroup have a thread id too, but are in no topic."""
    return str(message["message_thread_id"]) if message.get("is_topic_message") else ""


def _read(update: Json, bot: Bot) -> Inbound | None:
    if "message" in update:
        return _message(update["message"], bot)
    query = update.get("callback_query", {})
    if "message" not in query or "data" not in query:
        return None
    return Press(
        chat=str(query["message"]["chat"]["id"]),
        thread=topic_of(query["message"]),
        id=str(query["id"]),
        sender=_sender(query),
        message_id=str(query["message"]["message_id"]),
        data=storable(query["data"]),
    )


def _message(message: Json, bot: Bot) -> Message | None:
    attachment = _attachment(message)
    text, for_us = _addressed_text(message, bot)
    if not (text or attachment) or _is_ours(message, bot):
        return None
    unreadable = ""
    files = attached(message)
    if attachment and not files and text:
        text += f"\n\n[This came with {attachment}, which could not be read.]"
    elif attachment and not files:
        unreadable = f"I can't read {attachment}. Please send text."
    quote = _quote(message, bot)
    direct = message["chat"]["type"] == "private"
    if for_us is None:
        for_us = quote is not None and quote.ours
    return Message(
        chat=str(message["chat"]["id"]),
        thread=topic_of(message),
        id=str(message["message_id"]),
        sender=_sender(message),
        text=text,
        direct=direct,
        addressed=direct or for_us,
        quote=quote,
        unreadable=unreadable,
        files=files,
        album="media_group_id" in message,
    )


def _addressed_text(message: Json, bot: Bot) -> tuple[str, bool | None]:
    """The text without the bot's name in front, and whether it is for the bot, if it says."""
    text = _text(message)
    entities = message.get("entities") or message.get("caption_entities")
    if not entities:
        return text, None
    units = text.encode("utf-16-le", "surrogatepass")
    our_name = bot.username.lower()
    for entity in entities:
        start, end = 2 * entity["offset"], 2 * (entity["offset"] + entity["length"])
        words = units[start:end].decode("utf-16-le", "surrogatepass")
        if entity["type"] == "bot_command" and start == 0:
            command, _, name = words.partition("@")
            if name and name.lower() != our_name:
                return text, False
            return command + text[len(words) :], True
        if (entity["type"] == "mention" and words.lower() == f"@{our_name}") or (
            entity["type"] == "text_mention" and entity["user"]["id"] == bot.id
        ):
            rest = text[len(words) :].lstrip(",:").lstrip() if start == 0 else text
            return rest or text, True
    return text, None


def _quote(message: Json, bot: Bot) -> Quote | None:
    piece = message.get("quote", {}).get("text", "")
    original = message.get("reply_to_message")
    # Every message in a topic that replies to nothing else replies to the topic's creation.
    if not original or "forum_topic_created" in original:
        return Quote(storable(piece)) if piece else None
    attachment = _attachment(original)
    text = piece or _text(original) or (attachment and f"[{attachment}]")
    return Quote(storable(text), _sender(original).name, _is_ours(original, bot))


def _text(message: Json) -> str:
    text = message.get("text") or message.get("caption", "")
    if not isinstance(text, str):
        raise TypeError("text is not a string")
    return text


def _attachment(message: Json) -> str:
    return next((words for field, words in _ATTACHMENTS.items() if field in message), "")


def _is_ours(message: Json, bot: Bot) -> bool:
    return bool(message.get("from", {}).get("id") == bot.id)


def _sender(message: Json) -> Sender:
    # For an anonymous admin or a channel, `from` is a stand-in bot that all of them share.
    if chat := message.get("sender_chat"):
        return Sender(str(chat["id"]), storable(chat.get("title", "")))
    user = message["from"]
    name = f"{user.get('first_name', '')} {user.get('last_name', '')}".strip()
    return Sender(str(user["id"]), storable(name), bool(user.get("is_bot")))
