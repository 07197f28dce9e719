"""The Discord platform."""

import json
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import aclosing
from pathlib import PurePosixPath
from typing import Any, ClassVar

from postgate.adapters.bodies import multipart
from postgate.adapters.platforms.discord import diagnosis, history
from postgate.adapters.platforms.discord.api import (
    APPLICATION,
    CANNOT_REPLY,
    MESSAGE,
    MESSAGES,
    UNKNOWN_MESSAGE,
    Api,
)
from postgate.adapters.platforms.discord.gateway import Gateway
from postgate.adapters.platforms.discord.interactions import Interactions
from postgate.adapters.platforms.discord.payloads import ChatMessage, Identified, User, is_id
from postgate.adapters.platforms.discord.reading import Reader
from postgate.adapters.platforms.discord.recent import Recent
from postgate.adapters.platforms.discord.render import measure, render
from postgate.adapters.platforms.discord.settings import DiscordSettings
from postgate.adapters.platforms.shared.calls import (
    UPLOAD_TIMEOUT_S,
    Failed,
    as_outcome,
    for_operator,
)
from postgate.adapters.platforms.shared.downloads import Downloads
from postgate.domain.content import Content, TextLimit
from postgate.domain.errors import PostgateError
from postgate.domain.inbound import FileRef, Press
from postgate.domain.outcomes import Accepted, Looked, NotSent, Outcome, Refused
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
from postgate.domain.policy import ChannelSettings

FILE_HOSTS = ("cdn.discordapp.com", "media.discordapp.net")
MAX_COMMAND_DESCRIPTION_CHARS = 100
MAX_TITLE_CHARS = 1024
_ARGUMENTS = {"type": 3, "name": "text", "description": "What follows the command"}
# Stands in for the id of a message that was posted, and deleted before its id was learned.
_DELETED = "deleted-"


class Discord:
    Settings: ClassVar[type[ChannelSettings]] = DiscordSettings

    abilities = Abilities(
        text=TextLimit(2000, measure),
        # Inside the usual bucket of 5 calls in 5 s. The buckets' own headers have the last word.
        chat_paces=(Pace(1.3, burst=2),),
        account_pace=Pace(0.025, burst=5),
        max_file_bytes=10 * 1024 * 1024,
        receipts=True,
        key_window_s=120,  # Discord says "a few minutes"
        preview_interval_s=1.3,
        typing_lasts_s=10,
        choices="buttons",
    )

    _me: str  # set by identify
    _gateway: Gateway | None = None

    def __init__(self, settings: DiscordSettings) -> None:
        self._settings = settings
        self._api = Api(settings)
        self._downloads = Downloads(settings.api_base, FILE_HOSTS)
        self._interactions = Interactions(self._api)
        self._refused_replies: Recent[str, None] = Recent()

    async def identify(self) -> Identity:
        with for_operator("Discord"):
            me = await self._api.get(User, "/users/@me")
        self._me = me.id
        return Identity(me.id, f"@{me.username}")

    async def listen(self, inbox: Inbox) -> None:
        self._gateway = self._gateway or Gateway(
            self._api, self._settings.token, Reader(self._api, self._me), self._interactions
        )
        with for_operator("Discord"):
            await self._gateway.listen(inbox)

    async def create(self, to: Destination, content: Content, key: str) -> Outcome:
        return await self._post(to, key, json=self._new_message(to, content, key))

    async def create_file(self, to: Destination, upload: Upload, key: str) -> Outcome:
        message = self._new_message(to, Content(""), key)
        if stem := PurePosixPath(upload.file.name).stem:
            message["attachments"] = [{"id": "0", "title": stem[:MAX_TITLE_CHARS]}]
        body = multipart({"payload_json": json.dumps(message)}, "files[0]", upload)
        return await self._post(to, key, body=body, timeout_s=UPLOAD_TIMEOUT_S)

    def _new_message(self, to: Destination, content: Content, key: str) -> dict[str, Any]:
        message = {**render(content), "nonce": key, "enforce_nonce": True}
        if is_id(to.reply_to) and to.reply_to not in self._refused_replies:
            message["message_reference"] = {"message_id": to.reply_to, "fail_if_not_exists": False}
        return message

    async def _post(self, to: Destination, key: str, **options: Any) -> Outcome:
        try:
            posted = await self._api.call(Identified, "POST", MESSAGES, _channel(to), **options)
        except Failed as failed:
            if failed.code == UNKNOWN_MESSAGE:
                return Accepted(_DELETED + key)
            if failed.code == CANNOT_REPLY:
                self._refused_replies[to.reply_to] = None
                return NotSent("a reply needs Read Message History; the next try is no reply")
            if failed.for_good:
                return Refused(str(failed))
            return failed.outcome
        return Accepted(posted.id)

    @as_outcome
    async def edit(self, to: Destination, message_id: str, content: Content, key: str) -> Outcome:
        await self._api.call(
            Identified, "PATCH", MESSAGE, _channel(to), _existing(message_id), json=render(content)
        )
        return Accepted()

    @as_outcome
    async def delete(self, to: Destination, message_id: str, key: str) -> Outcome:
        await self._api.send("DELETE", MESSAGE, _channel(to), _existing(message_id))
        return Accepted()

    async def find(self, search: Search) -> Looked:
        return await history.find(self._api, self._me, search)

    @as_outcome
    async def typing(self, to: Destination) -> Outcome:
        await self._api.send("POST", "/channels/{}/typing", _channel(to))
        return Accepted()

    @as_outcome
    async def acknowledge(self, press: Press, text: str) -> Outcome:
        await self._interactions.tell(press.id, text)
        return Accepted()

    @as_outcome
    async def list_commands(self, commands: Mapping[str, str]) -> Outcome:
        application = await self._api.get(Identified, APPLICATION)
        menu = [
            {
                "name": name,
                "description": description[:MAX_COMMAND_DESCRIPTION_CHARS],
                "options": [_ARGUMENTS],
            }
            for name, description in commands.items()
        ]
        await self._api.send("PUT", "/applications/{}/commands", application.id, json=menu)
        return Accepted()

    async def download(self, file: FileRef) -> AsyncGenerator[bytes, None]:
        channel, _, rest = file.ref.partition("/")
        message_id, _, attachment = rest.partition("/")
        with for_operator("Discord"):
            message = await self._api.get(ChatMessage, MESSAGE, channel, message_id)
        url = next((each.url for each in message.files if each.id == attachment), None)
        if url is None:
            raise PostgateError("the file has been removed from its message")
        async with aclosing(self._downloads.stream(url)) as chunks:
            async for chunk in chunks:
                yield chunk

    async def diagnose(self, chat: str | None) -> Sequence[Finding]:
        with for_operator("Discord"):
            return await diagnosis.diagnose(self._api, self._settings, self._me, chat)

    async def aclose(self) -> None:
        await self._api.aclose()
        await self._downloads.aclose()


def _channel(to: Destination) -> str:
    return to.thread or to.chat


def _existing(message_id: str) -> str:
    if message_id.startswith(_DELETED):
        raise Failed(Refused("the message has been deleted", "gone"))
    return message_id
