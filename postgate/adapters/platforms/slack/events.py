"""What Slack reports, as what people did."""

import re
from typing import Annotated, Any, NamedTuple

from msgspec import Meta, Struct

from postgate.adapters.platforms.shared.commands import as_command
from postgate.adapters.platforms.shared.markup import spelled_out
from postgate.adapters.platforms.slack.messages import Bot, Posted, Profile, SharedFile, read
from postgate.domain.inbound import FileRef, Inbound, Message, Press, Quote, Receipt, Sender
from postgate.domain.text import storable

# Every other subtype is an edit, a deletion, a new reply count, or a notice such as a join.
_WRITTEN = {None, "bot_message", "file_share", "me_message", "thread_broadcast"}
_REFERENCE = re.compile(r"<([^<>|]*)(?:\|([^<>]*))?>")

THREAD_HINT = "Slack keeps slash commands out of threads. In a thread, write `!stop` and the like."


class _Named(Struct):
    id: str
    username: str = ""


class _Action(Struct):
    action_ts: str
    value: str = ""


class _Click(Struct):
    user: _Named
    channel: _Named
    message: Posted
    actions: Annotated[list[_Action], Meta(min_length=1)]


class _Slash(Struct):
    team_id: str
    channel_id: str
    user_id: str
    trigger_id: str
    enterprise_id: str = ""
    user_name: str = ""
    text: str = ""


class _Authorization(Struct):
    user_id: str = ""


class _Callback(Struct):
    event: dict[str, Any]
    team_id: str = ""
    authorizations: tuple[_Authorization, ...] = ()


class Arrival(NamedTuple):
    item: Inbound | None = None
    ts: str = ""  # of the message, if it is one
    reply: str = ""  # for the sender of a slash command alone


class Reader:
    def __init__(self, bot: Bot, threads: bool) -> None:
        self._bot = bot
        self._threads = threads
        self._mention = re.compile(rf"<@{re.escape(bot.user_id)}(?:\|[^<>]*)?>[\s:,]*")

    def arrival(self, payload: Any) -> Arrival:
        """Payloads are the same over a socket and in a webhook."""
        match payload:
            case {"type": "event_callback"} if callback := read(payload, _Callback):
                return self._event(callback)
            case {"type": "block_actions"} if click := read(payload, _Click):
                return Arrival(_press(click))
            case {"command": _} if slash := read(payload, _Slash):
                return self._command(slash)
        return Arrival()

    def _event(self, callback: _Callback) -> Arrival:
        # One socket and one signing secret serve every workspace that has installed the app.
        if callback.team_id != self._bot.team_id and not any(
            each.user_id == self._bot.user_id for each in callback.authorizations
        ):
            return Arrival()
        event = callback.event
        kind = event.get("type")
        # Editing a mention sends app_mention again.
        is_new = kind == "message" or (kind == "app_mention" and "edited" not in event)
        if is_new and (posted := read(event, Posted)) and posted.channel:
            return Arrival(self.item(posted.channel, posted), posted.ts)
        return Arrival()

    def item(self, chat: str, posted: Posted) -> Message | Receipt | None:
        """It uses only what `message`, `app_mention` and history share, so that all three agree."""
        sender = posted.user or posted.bot_id
        if posted.subtype not in _WRITTEN or not sender:
            return None
        if posted.is_from(self._bot):
            return Receipt(chat=chat, message_id=posted.own_id, status="sent", key=posted.key)
        markup = posted.text or ""
        leading = self._mention.match(markup)
        text = self._plain(markup[leading.end() :] if leading else markup).strip()
        command = as_command(text)
        direct = _is_direct(chat)
        profile = posted.user_profile or Profile()
        name = profile.display_name or profile.real_name or posted.username or ""
        to_us = posted.parent_user_id == self._bot.user_id or self._mention.search(markup)
        return Message(
            chat=chat,
            thread=posted.thread or (posted.ts if self._threads and not direct else ""),
            id=posted.ts,
            sender=Sender(sender, storable(name), bool(posted.bot_id) or sender == "USLACKBOT"),
            text=command or text,
            direct=direct,
            addressed=bool(direct or to_us or command),
            quote=self._quote(posted),
            files=tuple(_file(each) for each in posted.files or () if each.mode != "tombstone"),
        )

    def _quote(self, posted: Posted) -> Quote | None:
        for shared in posted.attachments or ():
            if shared.is_msg_unfurl and shared.text:
                ours = shared.author_id == self._bot.user_id
                return Quote(self._plain(shared.text), storable(shared.author_name or ""), ours)
        return None

    def _command(self, slash: _Slash) -> Arrival:
        if self._bot.team_id not in (slash.team_id, slash.enterprise_id):
            return Arrival()
        direct = _is_direct(slash.channel_id)
        words = self._plain(slash.text).strip() or "help"
        message = Message(
            chat=slash.channel_id,
            id=slash.trigger_id,
            sender=Sender(slash.user_id, storable(slash.user_name)),
            text=as_command(f"/{words}") or words,
            direct=direct,
        )
        return Arrival(message, reply=THREAD_HINT if self._threads and not direct else "")

    def _plain(self, markup: str) -> str:
        """Slack escapes exactly three characters, so `html.unescape` would change too much."""
        text = _REFERENCE.sub(self._spelled, markup)
        return storable(text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&"))

    def _spelled(self, reference: re.Match[str]) -> str:
        target, label = reference.groups("")
        if target == f"@{self._bot.user_id}":
            return f"@{self._bot.user}"
        if target.startswith(("@", "#")):
            return target[0] + (label or target[1:])
        if target.startswith("!"):
            return label or f"@{target[1:]}"
        typed_as_address = target.partition(":")[2].removeprefix("//") == label
        return label if typed_as_address else spelled_out(label or target, target)


def _is_direct(chat: str) -> bool:
    return chat.startswith("D")


def _file(file: SharedFile) -> FileRef:
    return FileRef(
        file.id,
        storable(file.name or file.id),
        file.mimetype or "application/octet-stream",
        file.size,
        voice=file.subtype == "slack_audio",
    )


def _press(click: _Click) -> Press:
    action, message = click.actions[0], click.message
    return Press(
        chat=click.channel.id,
        thread=message.thread,
        id=f"{click.user.id}:{action.action_ts}",
        sender=Sender(click.user.id, storable(click.user.username)),
        message_id=message.ts,
        data=storable(action.value),
    )
