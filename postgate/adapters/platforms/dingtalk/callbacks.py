"""What DingTalk pushes: a message to the robot, or the press of a card's button."""

import logging
import mimetypes
from collections.abc import Iterator

from msgspec import Struct, field

from postgate.adapters.platforms.dingtalk.chats import GUEST, USER, MessageId, Session
from postgate.adapters.platforms.shared.calls import parse
from postgate.domain.ids import digest
from postgate.domain.inbound import FileRef, Message, Press, Quote, Sender
from postgate.domain.text import storable

log = logging.getLogger(__name__)

MESSAGES = "/v1.0/im/bot/messages/get"
PRESSES = "/v1.0/card/instances/callback"
UNREADABLE = "I can read text, images, files and voice messages, but not this kind of message."
_DIRECT = "1"


class _Piece(Struct, rename="camel"):
    text: str = ""
    download_code: str = ""


class _Content(_Piece, rename="camel"):
    content: str = ""  # a text message's text
    recognition: str = ""  # DingTalk's own transcript
    file_name: str = ""
    rich_text: list[_Piece] = []
    replied_msg: "_Replied | None" = None

    @property
    def words(self) -> str:
        rich = "".join(piece.text for piece in self.rich_text)
        return storable(self.content or self.text or self.recognition or rich).strip()


class _Replied(Struct, rename="camel"):
    sender_id: str = ""
    content: _Content | str = ""


class _Received(Struct, rename="camel"):
    msg_id: str
    conversation_id: str
    conversation_type: str
    sender_id: str
    msgtype: str = ""
    sender_nick: str = ""
    sender_staff_id: str | None = None
    sender_corp_id: str | None = None
    chatbot_corp_id: str | None = None
    chatbot_user_id: str = ""
    is_in_at_list: bool = True
    session_webhook: str = ""
    session_webhook_expired_time: int = 0
    text: _Content | None = None
    content: _Content | str = ""


class _Pressed(Struct, rename="camel"):
    out_track_id: str
    user_id: str
    content: str


class _Actions(Struct, rename="camel"):
    action_ids: list[str] = []


class _Action(Struct, rename="camel"):
    card_private_data: _Actions = field(default_factory=_Actions)


def read(topic: str, data: str) -> Message | Press | None:
    if topic == MESSAGES and (received := parse(data, _Received)):
        return None if received.sender_id == received.chatbot_user_id else _message(received)
    if topic == PRESSES and (pressed := parse(data, _Pressed)):
        return _press(pressed)
    log.warning("skipping a push that cannot be read")
    return None


def _message(received: _Received) -> Message:
    content = received.text or _unpacked(received.content)
    # A user id is unique only within its organisation.
    colleague = received.sender_corp_id == received.chatbot_corp_id
    user = received.sender_staff_id if colleague else None
    chat = received.conversation_id
    if direct := received.conversation_type == _DIRECT:
        chat = USER + user if user else GUEST + chat
    files = tuple(_files(received.msgtype, content))
    readable = content.words or files or received.msgtype in ("text", "richText")
    return Message(
        chat=chat,
        id=received.msg_id,
        sender=Sender(user or received.sender_id, storable(received.sender_nick)),
        text=content.words,
        direct=direct,
        addressed=direct or received.is_in_at_list,
        quote=_quote(content.replied_msg, received.chatbot_user_id),
        files=files,
        unreadable="" if readable else UNREADABLE,
        context=Session(received.session_webhook_expired_time, received.session_webhook).context(),
    )


def _unpacked(content: _Content | str) -> _Content:
    """Some clients send it as JSON in a string."""
    return content if isinstance(content, _Content) else parse(content, _Content) or _Content()


def _quote(replied: _Replied | None, robot: str) -> Quote | None:
    if replied is None:
        return None
    return Quote(_unpacked(replied.content).words, ours=replied.sender_id == robot)


def _files(kind: str, content: _Content) -> Iterator[FileRef]:
    if kind in ("picture", "richText"):
        codes = (piece.download_code for piece in (content, *content.rich_text))
        yield from (FileRef(code, "image.jpg", "image/jpeg") for code in codes if code)
    elif not content.download_code:
        return
    elif kind != "audio":
        name = storable(content.file_name) or ("video.mp4" if kind == "video" else "file")
        media_type = mimetypes.guess_type(name)[0] or "application/octet-stream"
        yield FileRef(content.download_code, name, media_type)
    elif not content.recognition:
        yield FileRef(content.download_code, "voice.ogg", "audio/ogg", voice=True)


def _press(pressed: _Pressed) -> Press | None:
    actions = (parse(pressed.content, _Action) or _Action()).card_private_data.action_ids
    fields = storable("".join(actions[:1])).split(" ", 2)
    if len(fields) < 3:
        return None
    chat, recall_key, data = fields
    return Press(
        chat=chat,
        # The push has no id that survives a resend.
        id=digest(pressed.out_track_id, pressed.user_id, data),
        sender=Sender(pressed.user_id),
        message_id=str(MessageId(pressed.out_track_id, recall_key)),
        data=data,
    )
