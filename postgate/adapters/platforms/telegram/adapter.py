"""The Telegram platform."""

from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping, Sequence
from typing import Any, ClassVar

import anyio

from postgate.adapters.platforms.telegram import diagnosis, files, receiving
from postgate.adapters.platforms.telegram.api import BotApi, Failure, Json
from postgate.adapters.platforms.telegram.render import MAX_ENTITIES, address, render
from postgate.adapters.platforms.telegram.search import Searcher
from postgate.adapters.platforms.telegram.settings import TelegramSettings
from postgate.adapters.platforms.telegram.updates import Bot
from postgate.domain.content import Content, TextLimit, utf16_length
from postgate.domain.inbound import FileRef, Press
from postgate.domain.outcomes import Accepted, Looked, Outcome, Refused
from postgate.domain.platform import (
    Abilities,
    Destination,
    Finding,
    Identity,
    Inbox,
    Pace,
    Search,
    Upload,
    Webhook,
    WebhookReply,
)
from postgate.domain.policy import ChannelSettings

MAX_TOAST_CHARS = 200
MAX_COMMAND_DESCRIPTION_CHARS = 256

_ONE_A_SECOND = Pace(1.0)
# A burst counts against the window too: the 21st call comes after 60.8 s, the 31st after 1.04 s.
_TWENTY_A_MINUTE = Pace(3.8, burst=5)
_THIRTY_A_SECOND = Pace(0.04, burst=5)


class Telegram:
    Settings: ClassVar[type[ChannelSettings]] = TelegramSettings

    abilities = Abilities(
        text=TextLimit(4096, lambda content: utf16_length(content.text), spans=MAX_ENTITIES),
        chat_paces=(_ONE_A_SECOND,),
        group_paces=(_ONE_A_SECOND, _TWENTY_A_MINUTE),
        account_pace=_THIRTY_A_SECOND,
        max_file_bytes=files.MAX_UPLOAD_BYTES,
        choices="buttons",
        paste_size=4000,
    )

    _bot: Bot  # set by identify

    def __init__(self, settings: TelegramSettings) -> None:
        self._settings = settings
        self._webhook_secret = settings.secret_token()
        self._api = BotApi(settings)

    async def identify(self) -> Identity:
        me = await self._api.require("getMe", {})
        self._bot = Bot(me["id"], me["username"])
        return Identity(str(self._bot.id), f"@{self._bot.username}")

    async def listen(self, inbox: Inbox) -> None:
        if self._settings.webhook_url:
            await receiving.register_webhook(self._api, self._settings, inbox)
            await anyio.sleep_forever()
        else:
            await receiving.poll(self._api, self._bot, inbox, self._settings.poll_timeout_s)

    async def receive(self, request: Webhook, inbox: Inbox) -> WebhookReply:
        if not self._settings.webhook_url:
            return WebhookReply(404, b"this channel has no webhook_url")
        return await receiving.receive_webhook(request, self._webhook_secret, self._bot, inbox)

    async def create(self, to: Destination, content: Content, key: str) -> Outcome:
        return await _created(to, lambda at: self._api.call("sendMessage", at | render(content)))

    async def create_file(self, to: Destination, upload: Upload, key: str) -> Outcome:
        return await _created(to, lambda at: files.send(self._api, at, upload))

    def download(self, file: FileRef) -> AsyncGenerator[bytes, None]:
        return files.download(self._api, file)

    async def edit(self, to: Destination, message_id: str, content: Content, key: str) -> Outcome:
        params = {
            "chat_id": to.chat,
            "message_id": int(message_id),
            "reply_markup": {"inline_keyboard": []},
            **render(content),
        }
        return _outcome(await self._api.call("editMessageText", params))

    async def delete(self, to: Destination, message_id: str, key: str) -> Outcome:
        params = {"chat_id": to.chat, "message_id": int(message_id)}
        return _outcome(await self._api.call("deleteMessage", params))

    async def find(self, search: Search) -> Looked:
        pace = _TWENTY_A_MINUTE if search.to.chat.startswith("-") else _ONE_A_SECOND
        interval_s = pace.interval_s if self._settings.pacing else 0.0
        return await Searcher(self._api, search, interval_s).run()

    async def typing(self, to: Destination) -> Outcome:
        return _outcome(
            await self._api.quick("sendChatAction", {**address(to), "action": "typing"})
        )

    async def acknowledge(self, press: Press, text: str) -> Outcome:
        params = {"callback_query_id": press.id, "text": text[:MAX_TOAST_CHARS]}
        return _outcome(await self._api.quick("answerCallbackQuery", params))

    async def list_commands(self, commands: Mapping[str, str]) -> Outcome:
        menu = [
            {"command": name, "description": description[:MAX_COMMAND_DESCRIPTION_CHARS]}
            for name, description in commands.items()
        ]
        return _outcome(await self._api.quick("setMyCommands", {"commands": menu}))

    async def diagnose(self, chat: str | None) -> Sequence[Finding]:
        return await diagnosis.diagnose(self._api, self._settings, chat)

    async def aclose(self) -> None:
        await self._api.aclose()


async def _created(to: Destination, send: Callable[[Json], Awaitable[Any]]) -> Outcome:
    # Telegram would take any other word for "no topic", and post for the whole group to see.
    if to.thread and not to.thread.isdecimal():
        return Refused("a Telegram topic's id is a number")
    place = address(to)
    if to.reply_to.isdecimal():
        place["reply_parameters"] = {
            "message_id": int(to.reply_to),
            "allow_sending_without_reply": True,
        }
    sent = await send(place)
    if isinstance(sent, Failure):
        return sent.outcome_of_create()
    return Accepted(str(sent["message_id"]))


def _outcome(reply: Any) -> Outcome:
    return reply.outcome() if isinstance(reply, Failure) else Accepted()
