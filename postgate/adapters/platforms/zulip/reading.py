"""What Zulip's messages and events mean."""

import mimetypes
import re
from collections.abc import Sequence
from urllib.parse import unquote

from msgspec import Struct

from postgate.adapters.platforms.shared.addressing import reaction, spoken
from postgate.adapters.platforms.shared.selfhosted import segment
from postgate.adapters.platforms.zulip.api import Api, ChatMessage, User
from postgate.domain.inbound import FileRef, Inbound, Message, Press, Quote, Receipt, Sender
from postgate.domain.text import storable

# A file is a link in the text. Only this shape is fetched, since the bot's key goes with it.
UPLOAD = re.compile(
    r"!?\[(?P<name>[^\[\]\n]{0,300})\]\((?P<folder>/user_uploads/[0-9]+/[\w-]+/[\w-]+/)"
    r"(?P<file>[^/\s()]+)\)"
)
_QUOTE = re.compile(
    r"@_\*\*(?P<author>[^*|\n]+)\|(?P<id>[0-9]+)\*\* \[[^\]\n]+\]\(\S+\):\n"
    r"(?P<fence>`{3,20})quote\n(?P<text>.*?)\n(?P=fence)(?:\n|\Z)",
    re.DOTALL,
)


class Event(Struct):
    type: str
    message: ChatMessage | None = None
    local_message_id: str = ""
    op: str = ""
    message_id: int = 0
    user_id: int = 0
    emoji_name: str = ""


class _OneUser(Struct):
    user: User


class _OneMessage(Struct):
    message: ChatMessage


class Reader:
    def __init__(self, api: Api, me: User) -> None:
        self._api = api
        self._me = me.user_id
        name = re.escape(me.full_name)
        self._mention = re.compile(rf"@\*\*(?:{name}|[^*|\n]{{0,100}}\|{me.user_id})\*\*", re.I)

    async def event(self, event: Event) -> Sequence[Inbound]:
        if (event.type, event.op) == ("reaction", "add"):
            return await self._press(event)
        if not (message := event.message):
            return []
        if message.sender_id == self._me and (key := event.local_message_id):
            chat = message.chat(self._me)
            return [Receipt(chat=chat, message_id=str(message.id), status="sent", key=key)]
        return await self.message(message)

    async def message(self, message: ChatMessage) -> list[Message]:
        if message.sender_id == self._me:
            return []
        content, quote = storable(message.content), None
        if found := _QUOTE.match(content):
            content = content[found.end() :]
            quote = Quote(found["text"], found["author"], found["id"] == str(self._me))
        text, named = spoken(UPLOAD.sub("", content), self._mention)
        chat = message.chat(self._me)
        direct = chat.startswith("dm:") and "," not in chat
        heard = Message(
            chat=chat,
            thread=storable(message.subject),
            id=str(message.id),
            sender=await self._sender(message.sender_id, message.sender_full_name),
            text=text,
            direct=direct,
            addressed=direct or named or bool(quote and quote.ours),
            quote=quote,
            files=tuple(map(_file, UPLOAD.finditer(content))),
        )
        return [heard]

    async def _sender(self, id: int, name: str = "") -> Sender:
        found = await self._api.recall(f"/users/{id}", _OneUser)
        user = found.user if found else User(id)
        return Sender(str(id), storable(name or user.full_name), user.is_bot)

    async def _press(self, event: Event) -> list[Press]:
        emoji = reaction(event.emoji_name.replace("thumbs_", "thumbs"))
        if event.user_id == self._me or not emoji:
            return []
        found = await self._api.look_up(f"/messages/{event.message_id}", _OneMessage)
        if not found or found.message.sender_id != self._me:
            return []
        press = Press(
            chat=found.message.chat(self._me),
            thread=storable(found.message.subject),
            id=f"{event.message_id}:{event.user_id}:{event.emoji_name}",
            sender=await self._sender(event.user_id),
            message_id=str(event.message_id),
            data=emoji,
        )
        return [press]


def _file(link: re.Match[str]) -> FileRef:
    stored_as = unquote(link["file"])
    media_type = mimetypes.guess_type(stored_as)[0] or "application/octet-stream"
    return FileRef(link["folder"] + segment(stored_as), link["name"] or link["file"], media_type)
