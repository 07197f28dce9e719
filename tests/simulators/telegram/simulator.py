"""The simulator as a test uses it: what people do, and what they see."""

import asyncio
import inspect
import random
import time

from tests.simulators.telegram.chats import ADA, BO, CY, Chat, Person, kind_of
from tests.simulators.telegram.faults import ApiError
from tests.simulators.telegram.server import Server
from tests.simulators.telegram.text import covered_by, detect

TOKEN = "4242:simulated-Secret_part"
_CAST = {person.id: person for person in (ADA, BO, CY)}


class TelegramSimulator(Server):
    """An async context manager. A chat is given by its id, as a number or as text.

    With `id_gaps`, up to that many message ids go unused before each message.
    """

    def __init__(self, token=TOKEN, *, privacy=False, enforce_rates=False, id_gaps=0, seed=0):
        super().__init__(token, privacy, enforce_rates)
        self._id_gaps = id_gaps
        self._dice = random.Random(seed)
        self._shared_ids = self._ids()

    def _ids(self):
        last = 0
        while True:
            last += 1 + (self._dice.randint(0, self._id_gaps) if self._id_gaps else 0)
            yield last

    def settings(self, **more):
        """A channel's settings for this bot."""
        return {"platform": "telegram", "token": self.token, "api_base": self.url, **more}

    def chat(self, chat):
        """The chat, which exists from now on. The bot cannot write to one that does not."""
        chat = int(chat)
        if chat not in self.chats:
            ids = self._ids() if kind_of(chat) == "supergroup" else self._shared_ids
            self.chats[chat] = Chat(chat, ids)
        return self.chats[chat]

    # What people do

    def say(self, chat, text="", *, sender=None, thread=0, reply_to=None, quote=None, **fields):
        """`fields` are more of the Bot API's Message, such as `photo` or `sender_chat`."""
        chat = self.chat(chat)
        if quote:
            fields["quote"] = {"text": quote, "position": reply_to.text.index(quote)}
        message = chat.add(
            sender or _usual_sender(chat),
            text,
            detect(text),
            thread=reply_to.thread if reply_to else int(thread or 0),
            reply_to=reply_to,
            fields=fields,
        )
        message.hidden = self.privacy and chat.kind != "private" and not self._concerns_bot(message)
        if not message.hidden:
            message.update = self.updates.push(chat.id, {"message": message.json()})
        return message

    def send_file(self, chat, name, media_type, data, voice=False, **details):
        kind = "voice" if voice else "photo" if media_type.startswith("image/") else "document"
        return self.say(chat, **self.hold(kind, name, media_type, data), **details)

    def _concerns_bot(self, message):
        """Privacy mode lets through commands and replies. A mere mention is not promised."""
        if message.reply_to and message.reply_to.sender == self.bot:
            return True
        return any(
            entity["type"] == "bot_command"
            and entity["offset"] == 0
            and covered_by(entity, message.text).partition("@")[2].lower() in ("", self.username)
            for entity in message.entities
        )

    def press(self, message, label, *, sender=None):
        """Returns the press's id, under which its answer appears in `toasts`."""
        press = str(9_000_000_000 + len(self.toasts))
        self.toasts[press] = None
        query = {
            "id": press,
            "from": (sender or _usual_sender(message.chat)).json(),
            "message": message.json(),
            "chat_instance": str(message.chat.id),
            "data": message.buttons[label],
        }
        self.updates.push(message.chat.id, {"callback_query": query})
        return press

    def redeliver(self, message):
        self.updates.push(message.chat.id, message.update)

    def script_sends(self, chat, text, *, thread=0):
        """Another program posts with the bot's token."""
        return self.chat(chat).add(self.bot, text, thread=int(thread or 0), by_script=True)

    def delete(self, message):
        message.chat.remove(message)

    def skip_ids(self, chat, count):
        """Use up message ids, as messages do that the bot never sees."""
        for _ in range(count):
            next(self.chat(chat).ids)

    def create_topic(self, chat, name="A topic"):
        chat = self.chat(chat)
        fields = {"forum_topic_created": {"name": name, "icon_color": 7322096}}
        opening = chat.add(_usual_sender(chat), "", fields=fields)
        opening.thread = opening.id
        chat.topics[opening.id] = opening
        self.updates.push(chat.id, {"message": opening.json()})
        return opening.id

    def delete_topic(self, chat, thread):
        for message in self.chat(chat).messages.values():
            if message.thread == int(thread):
                self.delete(message)

    def block(self, chat):
        """The person blocks the bot, or the group removes it."""
        chat = self.chat(chat)
        how = "blocked by the user" if chat.id > 0 else f"kicked from the {chat.kind} chat"
        chat.refusal = ApiError(403, f"Forbidden: bot was {how}")

    def unblock(self, chat):
        self.chat(chat).refusal = None

    def upgrade(self, group, supergroup):
        words = "Bad Request: group chat was upgraded to a supergroup chat"
        self.chat(group).refusal = ApiError(400, words, migrate_to_chat_id=self.chat(supergroup).id)

    # What people see

    def ever_shown(self, chat, thread=None):
        """The bot's messages in order, deleted ones too, a script's not. Thread 0 is no topic."""
        return [
            message
            for message in self.chat(chat).messages.values()
            if message.sender == self.bot
            and not message.by_script
            and (thread is None or message.thread == int(thread or 0))
        ]

    def visible(self, chat, thread=None):
        return [message for message in self.ever_shown(chat, thread) if not message.deleted]

    def texts(self, chat, thread=None):
        return [message.text for message in self.visible(chat, thread)]

    def peak_copies(self, chat, text):
        """The most messages of the bot that ever showed exactly this text at the same time."""
        return self.chat(chat).peaks[text]

    def calls_to(self, method=None, chat=None):
        return [
            call
            for call in self.calls
            if method in (None, call.method) and (chat is None or call.chat == int(chat))
        ]

    async def until(self, predicate, timeout=10):  # noqa: ASYNC109
        """Wait for a predicate, plain or async, to return something true, and return that."""
        deadline = time.monotonic() + timeout
        while True:
            value = predicate()
            if value := await value if inspect.isawaitable(value) else value:
                return value
            if time.monotonic() > deadline:
                last = [(c.method, c.chat, c.text[:40], c.status) for c in self.calls[-12:]]
                raise AssertionError(f"still false after {timeout} s; the last calls: {last}")
            await asyncio.sleep(0.005)


def _usual_sender(chat):
    return _CAST.get(chat.id, Person(chat.id, f"Person {chat.id}")) if chat.id > 0 else ADA
