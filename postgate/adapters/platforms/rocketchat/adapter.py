"""The Rocket.Chat adapter."""

import time
from collections.abc import AsyncGenerator, Sequence
from typing import Annotated, Any, NamedTuple

from msgspec import Struct
from pydantic import Field

from postgate.adapters.bodies import multipart
from postgate.adapters.platforms.rocketchat import ddp
from postgate.adapters.platforms.rocketchat.api import (
    NAME,
    Api,
    ChatMessage,
    Document,
    OneMessage,
    Rooms,
    User,
    unix_time,
)
from postgate.adapters.platforms.rocketchat.feed import Event, Feed, event_in
from postgate.adapters.platforms.rocketchat.render import measure, render
from postgate.adapters.platforms.shared import calls, readback
from postgate.adapters.platforms.shared.calls import Failed, as_outcome
from postgate.adapters.platforms.shared.credentials import Credential
from postgate.adapters.platforms.shared.feeds import follow
from postgate.adapters.platforms.shared.selfhosted import ServerAddress, segment
from postgate.domain.content import PLACEHOLDER, Content, TextLimit
from postgate.domain.inbound import FileRef
from postgate.domain.outcomes import Accepted, Looked, Outcome, Unknown
from postgate.domain.platform import (
    Abilities,
    Destination,
    Finding,
    Identity,
    Inbox,
    Pace,
    Search,
    Upload,
)
from postgate.domain.policy import ChannelSettings, Seconds

NEEDED_SETTINGS = {
    "Message_AllowEditing": "answers cannot be streamed",
    "Message_AllowDeleting": "surplus messages stay",
    "FileUpload_Enabled": "files cannot be sent",
}


class RocketChatSettings(ChannelSettings):
    api_base: ServerAddress
    user_id: Annotated[str, Field(pattern=r"^[A-Za-z0-9._-]+$")]
    token: Credential
    max_chars: Annotated[int, Field(ge=500)] = 5_000
    file_hosts: tuple[str, ...] = ()
    heartbeat_s: Seconds = 30


class _Uploaded(Struct):
    file: Document


class _Setting(Document):
    value: Any = None


class _Settings(Struct):
    settings: list[_Setting]


class _Sharing(NamedTuple):
    key: str
    file_id: str
    began_at: float


class RocketChat:
    Settings = RocketChatSettings
    _me: User

    def __init__(self, settings: RocketChatSettings) -> None:
        self._settings = settings
        headers = {"x-user-id": settings.user_id, "x-auth-token": settings.token.get_secret_value()}
        self._api = Api(settings.api_base, headers, settings.token, file_hosts=settings.file_hosts)
        self._sharing: dict[str, _Sharing] = {}  # each room's unsettled file
        self.abilities = Abilities(
            text=TextLimit(settings.max_chars, measure),
            chat_paces=(Pace(0.2, 5),),
            max_file_bytes=100 * 2**20,
            # An id stays taken until its message is deleted, which becomes likelier with time.
            key_window_s=3600,
            choices="reactions",
        )

    async def identify(self) -> Identity:
        with calls.for_operator(NAME):
            self._me = await self._api.get("me", User)
        return Identity(f"{self._api.address} {self._me.id}", f"@{self._me.username}")

    async def listen(self, inbox: Inbox) -> None:
        url, settings = f"{self._api.address}/websocket", self._settings
        stream = "stream-room-messages", "__my_messages__"
        async with (
            self._api.afresh() as api,
            ddp.subscribed(url, settings.token, *stream, settings.heartbeat_s) as arguments,
        ):

            async def receive() -> Event | None:
                return event_in(await arguments())

            with calls.for_operator(NAME):
                await follow(Feed(api, self._me), receive, inbox)

    @as_outcome
    async def create(self, to: Destination, content: Content, key: str) -> Outcome:
        message = {"_id": key, "rid": to.chat, "msg": render(content), **_thread(to)}
        try:
            reply = await self._api.send(
                "POST", "chat.sendMessage", json={"message": message, "previewUrls": []}
            )
        except Failed as failed:
            if not failed.for_good:
                raise
            return await self._outcome_of(key, failed)
        if calls.parse(reply, OneMessage):
            return Accepted(key)
        return await self._outcome_of(key, Failed(Unknown("the reply holds no message")))

    async def _outcome_of(self, message_id: str, doubted: Failed) -> Outcome:
        """A repeated id has no reply of its own, and any exception on the server is a 400."""
        try:
            await self._api.get("chat.getMessage", OneMessage, msgId=message_id)
        except Failed as failed:
            if failed.for_good and not failed.code:  # there is no such message
                return doubted.outcome
            return Unknown(f"{doubted}, and then {failed}", failed.wait_s)
        return Accepted(message_id)

    @as_outcome
    async def create_file(self, to: Destination, upload: Upload, key: str) -> Outcome:
        """A file's message takes no id, so a repeat first looks for the upload in the room."""
        room, sharing = segment(to.chat), self._sharing.get(to.chat)
        with calls.showing_nothing():
            if sharing and sharing.key == key:
                since = sharing.began_at - readback.CLOCK_SKEW_S
                for message in await self._api.changed(to.chat, since):
                    if message.file and message.file.id == sharing.file_id:
                        return Accepted(message.id)
            else:
                uploaded = await self._api.call(
                    "POST",
                    f"rooms.media/{room}",
                    _Uploaded,
                    body=multipart({}, "file", upload),
                    timeout_s=calls.UPLOAD_TIMEOUT_S,
                )
                sharing = self._sharing[to.chat] = _Sharing(key, uploaded.file.id, time.time())
        path = f"rooms.mediaConfirm/{room}/{segment(sharing.file_id)}"
        shared = await self._api.call("POST", path, OneMessage, json=_thread(to))
        self._sharing.pop(to.chat, None)
        return Accepted(shared.message.id)

    @as_outcome
    async def edit(self, to: Destination, message_id: str, content: Content, key: str) -> Outcome:
        change = {"roomId": to.chat, "msgId": message_id, "text": render(content)}
        await self._api.call("POST", "chat.update", OneMessage, json=change | {"previewUrls": []})
        return Accepted()

    @as_outcome
    async def delete(self, to: Destination, message_id: str, key: str) -> Outcome:
        target = {"roomId": to.chat, "msgId": message_id}
        await self._api.call("POST", "chat.delete", Document, json=target)
        return Accepted()

    async def find(self, search: Search) -> Looked:
        since = search.began_at - readback.CLOCK_SKEW_S
        try:
            messages = await self._api.changed(search.to.chat, since)
        except Failed as failed:
            return readback.unseen(search, failed)
        history = [
            readback.Seen(
                each.id,
                unix_time(each.ts),
                each.u.id == self._me.id and _is_the_create(each, search),
                each.u.id == self._me.id and each.msg == PLACEHOLDER.text,
            )
            for each in messages
            if unix_time(each.ts) >= since
        ]
        return readback.sift(search, history)

    def download(self, file: FileRef) -> AsyncGenerator[bytes, None]:
        return self._api.download(f"/file-upload/{file.ref}")

    async def diagnose(self, chat: str | None) -> Sequence[Finding]:
        names = ",".join(("Message_MaxAllowedSize", *NEEDED_SETTINGS))
        with calls.for_operator(NAME):
            rooms = (await self._api.get("rooms.get", Rooms)).update
            listed = await self._api.get("settings.public", _Settings, _id=names)
        values = {each.id: each.value for each in listed.settings}
        findings = [Finding("ok", f"@{self._me.username} is in {len(rooms)} rooms")]
        if chat and chat not in {room.id for room in rooms}:
            findings.append(Finding("problem", f"the bot is not a member of room {chat}"))
        if "bot" not in self._me.roles:
            findings.append(Finding("warning", "without the bot role, calls are rate limited"))
        most = values.get("Message_MaxAllowedSize")
        if isinstance(most, int) and most < self._settings.max_chars:
            findings.append(Finding("problem", f"messages are shorter: set max_chars to {most}"))
        return findings + [
            Finding("warning", f"{name} is off, so {effect}")
            for name, effect in NEEDED_SETTINGS.items()
            if values.get(name) is False
        ]

    async def aclose(self) -> None:
        await self._api.aclose()


def _thread(to: Destination) -> dict[str, str]:
    return {"tmid": to.thread} if to.thread else {}


def _is_the_create(message: ChatMessage, search: Search) -> bool:
    wanted, file = search.content.file, message.file
    if not (wanted and file):
        return message.id == search.key
    return (file.name, file.size, message.tmid) == (wanted.name, wanted.size, search.to.thread)
