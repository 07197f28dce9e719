"""Reading interaction events, in the form that a Chat app gets and in an add-on's."""

from msgspec import Struct, field

from postgate.adapters.platforms.googlechat.render import PRESS_FIELD
from postgate.adapters.platforms.shared.commands import as_command
from postgate.domain.inbound import FileRef, Inbound, Message, Press, Quote, Sender

_UNREADABLE = "I can read only text and uploaded files here, not Drive files or GIFs."


class _Part(Struct, rename="camel"):
    pass


class _User(_Part):
    name: str = ""
    display_name: str = ""
    type: str = "HUMAN"


class _Space(_Part):
    name: str = ""
    space_type: str = ""
    type: str = ""  # the older field
    space_threading_state: str = ""


class _Thread(_Part):
    name: str = ""


class _Data(_Part):
    resource_name: str = ""


class _Attachment(_Part):
    content_name: str = "file"
    content_type: str = "application/octet-stream"
    attachment_data_ref: _Data = field(default_factory=_Data)  # empty for a Drive file


class _Snapshot(_Part):
    text: str = ""
    sender: str = ""


class _Quoted(_Part):
    quoted_message_snapshot: _Snapshot | None = None


class _Message(_Part):
    name: str
    text: str = ""
    argument_text: str | None = None
    slash_command: dict[str, object] | None = None
    thread: _Thread = field(default_factory=_Thread)
    thread_reply: bool = False
    attachment: tuple[_Attachment, ...] = ()
    quoted_message_metadata: _Quoted = field(default_factory=_Quoted)


class _Payload(_Part):
    message: _Message | None = None
    space: _Space = field(default_factory=_Space)


class _Common(_Part):
    parameters: dict[str, str] = {}


class _AddOn(_Part):
    user: _User = field(default_factory=_User)
    event_time: str = ""
    message_payload: _Payload | None = None
    app_command_payload: _Payload | None = None
    button_clicked_payload: _Payload | None = None


class Event(_Payload):
    type: str = ""
    event_time: str = ""
    user: _User = field(default_factory=_User)
    common: _Common = field(default_factory=_Common)
    chat: _AddOn | None = None
    common_event_object: _Common = field(default_factory=_Common)


def read(event: Event, threads: bool) -> list[Inbound]:
    if event.chat:
        event = _as_an_apps(event.chat, event.common_event_object)
    message, user = event.message, event.user
    if not (message and user.name and event.space.name):
        return []
    sender = Sender(user.name, user.display_name, user.type == "BOT")
    # A mention that adds the app to a space comes as ADDED_TO_SPACE.
    if event.type in ("MESSAGE", "APP_COMMAND", "ADDED_TO_SPACE"):
        return [_message(message, event.space, sender, threads)]
    if event.type == "CARD_CLICKED" and (data := event.common.parameters.get(PRESS_FIELD)):
        press = Press(
            chat=event.space.name,
            thread=_thread(message, event.space, starts_one=False),
            id=f"{message.name} {user.name} {event.event_time}",
            sender=sender,
            message_id=message.name,
            data=data,
        )
        return [press]
    return []


def _as_an_apps(chat: _AddOn, common: _Common) -> Event:
    clicked = chat.button_clicked_payload
    payload = clicked or chat.message_payload or chat.app_command_payload or _Payload()
    kind = "CARD_CLICKED" if clicked else "MESSAGE"
    return Event(payload.message, payload.space, kind, chat.event_time, chat.user, common)


def _message(message: _Message, space: _Space, sender: Sender, threads: bool) -> Message:
    # argumentText lacks the app's mention, and a slash command's name too.
    whole = message.slash_command or message.argument_text is None
    text = (message.text if whole else message.argument_text or "").strip()
    files = tuple(
        FileRef(ref, each.content_name, each.content_type)
        for each in message.attachment
        if (ref := each.attachment_data_ref.resource_name)
    )
    quoted = message.quoted_message_metadata.quoted_message_snapshot
    return Message(
        chat=space.name,
        thread=_thread(message, space, starts_one=threads),
        id=message.name,
        sender=sender,
        text=as_command(text) or text,
        direct=_is_direct(space),
        quote=Quote(quoted.text, quoted.sender) if quoted else None,
        unreadable="" if text or files else _UNREADABLE,
        files=files,
    )


def _is_direct(space: _Space) -> bool:
    return space.space_type == "DIRECT_MESSAGE" if space.space_type else space.type == "DM"


def _thread(message: _Message, space: _Space, *, starts_one: bool) -> str:
    """Every message names a thread, but an app can reply in one only in a named space."""
    state = space.space_threading_state
    if _is_direct(space) or space.space_type == "GROUP_CHAT" or state == "UNTHREADED_MESSAGES":
        return ""
    in_one = starts_one or message.thread_reply or state == "GROUPED_MESSAGES"
    return message.thread.name if in_one else ""
