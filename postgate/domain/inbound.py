"""What people do in a chat, as adapters report it."""

from typing import Literal

from msgspec import Struct


class Sender(Struct, frozen=True, omit_defaults=True):
    id: str
    name: str = ""
    is_bot: bool = False


class Quote(Struct, frozen=True, omit_defaults=True):
    """The earlier message, or the piece of it, that a message replies to."""

    text: str
    author: str = ""
    ours: bool = False


class FileRef(Struct, frozen=True, omit_defaults=True):
    """A file that is still on the platform. It is fetched after the acknowledgement."""

    ref: str  # whatever the adapter needs to download it; stored, so free of secrets
    name: str
    media_type: str
    size: int | None = None
    voice: bool = False


class Message(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A new message. Adapters never report the account's own messages, or edits."""

    chat: str
    thread: str = ""
    id: str  # unique within the chat, and the same on every redelivery
    sender: Sender
    text: str  # with a leading mention of the bot, and the @name of `/command@name`, removed
    direct: bool = True  # a one-to-one chat
    addressed: bool = True  # in a group: a mention of the bot, a reply to it or a command for it
    quote: Quote | None = None
    unreadable: str = ""  # a sentence for the sender on why this message cannot be read
    files: tuple[FileRef, ...] = ()
    album: bool = False  # more of the same album may follow as further messages
    # What a reply to this chat needs, such as a reply token. The latest one comes back in every
    # Destination. It is in no event, so it may be a secret.
    context: str = ""


class Press(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A button was pressed, or the reaction that stands in for one was added."""

    chat: str
    thread: str = ""
    id: str
    sender: Sender
    message_id: str  # the message that carries the button
    data: str  # Button.data, or the emoji of a reaction


class Receipt(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The platform's later word on a message of ours: an echo or a status callback."""

    chat: str
    message_id: str
    status: Literal["sent", "delivered", "read", "failed"]
    key: str = ""  # the create's key, if it comes back: this is what settles an unknown send
    detail: str = ""


Inbound = Message | Press | Receipt
