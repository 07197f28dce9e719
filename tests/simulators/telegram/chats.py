"""Chats and their messages. As on Telegram, a chat's id tells its kind."""

import time
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from tests.simulators.telegram.text import covered_by

BASIC_GROUP = -4001
SUPERGROUP = -1001000000001


class Person(NamedTuple):
    id: int
    name: str
    is_bot: bool = False

    def json(self):
        return {"id": self.id, "is_bot": self.is_bot, "first_name": self.name}


ADA, BO, CY = Person(101, "Ada"), Person(102, "Bo"), Person(103, "Cy")


class Version(NamedTuple):
    text: str
    entities: list
    buttons: dict  # label: callback data
    at: float  # time.monotonic()


@dataclass(eq=False)
class Posted:
    chat: "Chat" = field(repr=False)
    id: int
    sender: Person
    versions: list[Version]
    thread: int = 0
    reply_to: "Posted | None" = field(default=None, repr=False)
    fields: dict = field(default_factory=dict)  # more of the Bot API's Message, such as `photo`
    date: int = field(default_factory=lambda: int(time.time()))
    file: tuple | None = field(default=None, repr=False)  # name, media type, bytes
    silent: bool = False
    by_script: bool = False
    hidden: bool = False  # from the bot, by privacy mode
    deleted: bool = False
    update: dict | None = field(default=None, repr=False)

    @property
    def text(self):
        return self.versions[-1].text

    @property
    def entities(self):
        return self.versions[-1].entities

    @property
    def buttons(self):
        return self.versions[-1].buttons

    @property
    def formatting(self):
        """(entity type, the text it covers), for each entity."""
        return [(entity["type"], covered_by(entity, self.text)) for entity in self.entities]

    @property
    def mentions(self):
        return [words for kind, words in self.formatting if kind in ("mention", "text_mention")]

    def json(self, nested=False):
        body = {
            "message_id": self.id,
            "from": self.sender.json(),
            "chat": self.chat.json(),
            "date": self.date,
        }
        is_caption = any(kind in self.fields for kind in ("photo", "video", "document", "voice"))
        if self.text:
            body["caption" if is_caption else "text"] = self.text
        if self.entities:
            body["caption_entities" if is_caption else "entities"] = self.entities
        if self.buttons:
            keys = [{"text": text, "callback_data": data} for text, data in self.buttons.items()]
            body["reply_markup"] = {"inline_keyboard": [keys]}
        if len(self.versions) > 1:
            body["edit_date"] = self.date + int(self.versions[-1].at - self.versions[0].at)
        if self.thread:
            body |= {"message_thread_id": self.thread, "is_topic_message": True}
        elif self.reply_to and self.chat.kind == "supergroup" and not self.chat.topics:
            body["message_thread_id"] = self.reply_to.id
        original = self.reply_to or self.chat.topics.get(self.thread)
        if original and original is not self and not original.deleted and not nested:
            body["reply_to_message"] = original.json(nested=True)
        return body | self.fields


class Chat:
    def __init__(self, chat_id, ids):
        self.id = chat_id
        self.kind = kind_of(chat_id)
        self.ids = ids
        self.messages = {}  # deleted ones too
        self.topics = {}  # id: the service message that opened it
        self.refusal = None  # the ApiError that every write gets
        self.peaks = Counter()
        self._copies = Counter()

    def json(self):
        name = {"first_name": "Someone"} if self.kind == "private" else {"title": "A group"}
        forum = {"is_forum": True} if self.topics and self.kind == "supergroup" else {}
        return {"id": self.id, "type": self.kind, **name, **forum}

    def add(self, sender, text, entities=(), buttons=None, **details):
        version = Version(text, list(entities), buttons or {}, time.monotonic())
        message = Posted(self, next(self.ids), sender, [version], **details)
        self.messages[message.id] = message
        self._count(message, +1)
        return message

    def find(self, message_id):
        """The message, if the bot can see it."""
        message = self.messages.get(message_id)
        return None if message is None or message.deleted or message.hidden else message

    def rewrite(self, message, text, entities, buttons):
        self._count(message, -1)
        message.versions.append(Version(text, entities, buttons, time.monotonic()))
        self._count(message, +1)

    def remove(self, message):
        if not message.deleted:
            message.deleted = True
            self._count(message, -1)

    def _count(self, message, change):
        if message.sender.is_bot and not message.by_script:
            self._copies[message.text] += change
            self.peaks[message.text] = max(self.peaks[message.text], self._copies[message.text])


def kind_of(chat_id):
    return "private" if chat_id > 0 else "group" if chat_id > -(10**12) else "supergroup"
