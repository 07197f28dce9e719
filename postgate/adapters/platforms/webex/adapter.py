"""The Webex platform."""

from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from typing import Any, ClassVar

import anyio
from msgspec import Struct

from postgate.adapters.bodies import multipart
from postgate.adapters.http import Http
from postgate.adapters.platforms.shared import calls
from postgate.adapters.platforms.shared.calls import Failed, as_outcome, for_operator
from postgate.adapters.platforms.shared.downloads import Downloads
from postgate.adapters.platforms.webex import hooks, render
from postgate.adapters.platforms.webex.api import Api, Bot
from postgate.adapters.platforms.webex.intake import Intake
from postgate.adapters.platforms.webex.search import find
from postgate.adapters.platforms.webex.settings import WebexSettings
from postgate.domain.content import Content
from postgate.domain.errors import Misconfigured, Unreachable
from postgate.domain.inbound import FileRef
from postgate.domain.outcomes import Accepted, Looked, Outcome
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


class _Sent(Struct):
    id: str


class Webex:
    """Choices are text: buttons need a card, and a message with a card cannot be edited."""

    Settings: ClassVar[type[ChannelSettings]] = WebexSettings

    abilities = Abilities(
        text=render.LIMIT,
        # Webex publishes no exact rates.
        chat_paces=(Pace(1.0, burst=2),),
        group_paces=(Pace(1.0, burst=2),),
        account_pace=Pace(0.2, burst=10),
        edit_budget=10,
        max_file_bytes=100_000_000,
        preview_interval_s=4.0,
    )

    # Set by identify.
    _bot: Bot
    _intake: Intake

    def __init__(self, settings: WebexSettings) -> None:
        self._settings = settings
        self._secret = settings.webhook_secret()
        self._http = Http()
        self._api = Api(self._http, settings)
        self._downloads = Downloads(settings.api_base)

    async def identify(self) -> Identity:
        with for_operator("Webex"):
            bot = await self._api.call("GET", self._api.url("people", "me"), Bot)
        if bot.type != "bot":
            raise Misconfigured("the Webex token is a person's, not a bot's")
        self._bot, self._intake = bot, Intake(self._api, bot)
        return Identity(bot.id, bot.emails[0] if bot.emails else bot.display_name)

    async def listen(self, inbox: Inbox) -> None:
        while True:
            with for_operator("Webex"):
                await hooks.register(self._api, self._settings)
                await self._intake.catch_up(inbox)
            inbox.heard(2 * self._settings.catch_up_s + calls.CALL_TIMEOUT_S)
            await anyio.sleep(self._settings.catch_up_s)

    async def receive(self, request: Webhook, inbox: Inbox) -> WebhookReply:
        return await self._intake.receive(request, self._secret, inbox)

    @as_outcome
    async def create(self, to: Destination, content: Content, key: str) -> Outcome:
        return await self._post(json=_place(to) | {"markdown": render.markdown(content)})

    @as_outcome
    async def create_file(self, to: Destination, upload: Upload, key: str) -> Outcome:
        body = multipart(_place(to), "files", upload)
        return await self._post(body=body, timeout_s=calls.UPLOAD_TIMEOUT_S)

    async def _post(self, **request: Any) -> Accepted:
        sent = await self._api.call("POST", self._api.url("messages"), _Sent, **request)
        return Accepted(sent.id)

    @as_outcome
    async def edit(self, to: Destination, message_id: str, content: Content, key: str) -> Outcome:
        message = {"roomId": to.chat, "markdown": render.markdown(content)}
        await self._api.call("PUT", self._api.url("messages", message_id), _Sent, json=message)
        return Accepted()

    @as_outcome
    async def delete(self, to: Destination, message_id: str, key: str) -> Outcome:
        await self._api.send("DELETE", self._api.url("messages", message_id))
        return Accepted()

    async def find(self, search: Search) -> Looked:
        return await find(self._api, self._bot, search)

    async def download(self, file: FileRef) -> AsyncGenerator[bytes, None]:
        url = self._api.url("contents", file.ref)
        try:
            await self._api.send("HEAD", url)
        except Failed as failed:  # any other failure shows again below
            if failed.status == 423:
                raise Unreachable("Webex is still scanning the file", failed.wait_s) from None
        async with aclosing(self._downloads.stream(url, await self._api.credentials())) as chunks:
            async for chunk in chunks:
                yield chunk

    async def diagnose(self, chat: str | None) -> Sequence[Finding]:
        await self.identify()
        with for_operator("Webex"):
            webhook = await hooks.diagnose(self._api, self._settings)
        return [webhook, *([await self._reaches(chat)] if chat else [])]

    async def _reaches(self, chat: str) -> Finding:
        try:
            await self._api.send("GET", self._api.url("rooms", chat))
        except Failed as failed:
            return Finding("problem", f"the bot cannot reach {chat} (was it added?): {failed}")
        return Finding("ok", f"the bot is a member of {chat}")

    async def aclose(self) -> None:
        await self._http.aclose()
        await self._downloads.aclose()


def _place(to: Destination) -> dict[str, str]:
    return {"roomId": to.chat} | ({"parentId": to.thread} if to.thread else {})
