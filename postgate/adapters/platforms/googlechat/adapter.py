"""The Google Chat platform."""

import re
import uuid
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from typing import ClassVar
from urllib.parse import quote

from msgspec import Struct

from postgate.adapters.http import Http
from postgate.adapters.platforms.googlechat import audience, events, render
from postgate.adapters.platforms.googlechat.api import Api
from postgate.adapters.platforms.googlechat.settings import GoogleChatSettings
from postgate.adapters.platforms.shared.calls import Failed, as_outcome, for_operator, parse
from postgate.adapters.platforms.shared.downloads import Downloads
from postgate.adapters.platforms.shared.jwts import NO_KEYS
from postgate.adapters.platforms.shared.webhooks import FORGED, MALFORMED, wait_for_webhooks
from postgate.domain.content import Content
from postgate.domain.errors import Unreachable
from postgate.domain.inbound import FileRef
from postgate.domain.outcomes import Accepted, Looked, Outcome, Refused, Unknown
from postgate.domain.platform import (
    Abilities,
    Destination,
    Finding,
    Identity,
    Inbox,
    Pace,
    Search,
    Webhook,
    WebhookReply,
)
from postgate.domain.policy import ChannelSettings

_SPACE = re.compile(r"spaces/[\w-]+", re.ASCII)


class _Named(Struct):
    name: str


class GoogleChat:
    Settings: ClassVar[type[ChannelSettings]] = GoogleChatSettings

    abilities = Abilities(
        text=render.LIMIT,
        # 60 writes a minute in a space, shared with every other app there, and 3,000 in all.
        chat_paces=(Pace(1.1),),
        group_paces=(Pace(1.1),),
        account_pace=Pace(0.021, burst=20),
        # Google states no window for a request id, but a message's own id lasts as it does.
        key_window_s=24 * 3600,
        preview_interval_s=2.0,
        choices="buttons",
    )

    def __init__(self, settings: GoogleChatSettings) -> None:
        self._settings = settings
        self._http = Http()
        self._api = Api(self._http, settings)
        self._verifier = audience.verifier(self._http, settings)
        self._downloads = Downloads(settings.api_base, ["*.googleusercontent.com"])
        # An add-on's button names the address to call.
        self._on_press = str(settings.endpoint_url) if settings.add_on else "press"

    async def identify(self) -> Identity:
        account = self._api.account
        with for_operator("Google Chat"):
            await self._api.call("GET", f"{self._api.base}/spaces", dict, params={"pageSize": 1})
        # A project has one Chat app, and any of its service accounts acts as that app.
        return Identity(account.project_id, account.client_email)

    async def listen(self, inbox: Inbox) -> None:
        await wait_for_webhooks(inbox)

    async def receive(self, request: Webhook, inbox: Inbox) -> WebhookReply:
        try:
            proof = await self._verifier.verify(request)
        except Unreachable:
            return NO_KEYS
        if proof is None or not audience.is_from_chat(proof, self._settings):
            return FORGED
        if (event := parse(request.body, events.Event)) is None:
            return MALFORMED
        if items := events.read(event, self._settings.threads):
            await inbox.store(items)
        return WebhookReply(200, b"{}", "application/json")

    @as_outcome
    async def create(self, to: Destination, content: Content, key: str) -> Outcome:
        message = render.message(content, self._on_press)
        params = {
            "messageId": _client_id(key),
            "requestId": str(uuid.uuid5(uuid.NAMESPACE_OID, key)),
        }
        if to.thread:
            message["thread"] = {"name": to.thread}
            params["messageReplyOption"] = "REPLY_MESSAGE_FALLBACK_TO_NEW_THREAD"
        url = f"{self._space(to.chat)}/messages"
        try:
            sent = await self._api.call("POST", url, _Named, params=params, json=message)
        except Failed as failed:
            if failed.code != "ALREADY_EXISTS":
                raise
            return await self._adopt(to, key)
        return Accepted(sent.name)

    async def _adopt(self, to: Destination, key: str) -> Outcome:
        try:
            return Accepted(await self._name_of(to, key))
        except Failed as failed:
            return Unknown(f"the message exists but could not be read: {failed}", failed.wait_s)

    async def _name_of(self, to: Destination, key: str) -> str:
        url = f"{self._space(to.chat)}/messages/{_client_id(key)}"
        return (await self._api.call("GET", url, _Named)).name

    async def find(self, search: Search) -> Looked:
        try:
            return Looked("done", (await self._name_of(search.to, search.key),))
        except Failed as failed:
            if failed.code == "NOT_FOUND":
                return Looked("done")
            detail, wait_s = str(failed), failed.wait_s
            return Looked("blind" if failed.for_good else "partial", wait_s=wait_s, detail=detail)

    @as_outcome
    async def edit(self, to: Destination, message_id: str, content: Content, key: str) -> Outcome:
        await self._api.call(
            "PATCH",
            f"{self._api.base}/{quote(message_id)}",
            _Named,
            params={"updateMask": "text,accessoryWidgets"},
            json=render.message(content, self._on_press),
        )
        return Accepted()

    @as_outcome
    async def delete(self, to: Destination, message_id: str, key: str) -> Outcome:
        await self._api.send("DELETE", f"{self._api.base}/{quote(message_id)}")
        return Accepted()

    async def download(self, file: FileRef) -> AsyncGenerator[bytes, None]:
        with for_operator("Google Chat"):
            credentials = await self._api.credentials()
        url = f"{self._api.base}/media/{quote(file.ref)}?alt=media"
        async with aclosing(self._downloads.stream(url, credentials)) as chunks:
            async for chunk in chunks:
                yield chunk

    async def diagnose(self, chat: str | None) -> Sequence[Finding]:
        await self.identify()
        return [await self._verifier.diagnose(), *([await self._reaches(chat)] if chat else [])]

    async def _reaches(self, chat: str) -> Finding:
        try:
            await self._api.call("GET", self._space(chat), _Named)
        except Failed as failed:
            return Finding("problem", f"the app cannot reach {chat} (was it added?): {failed}")
        return Finding("ok", f"the app is a member of {chat}")

    def _space(self, chat: str) -> str:
        if not _SPACE.fullmatch(chat):
            raise Failed(Refused("a Google Chat space is named like spaces/AAAA1234"))
        return f"{self._api.base}/{chat}"

    async def aclose(self) -> None:
        await self._http.aclose()
        await self._downloads.aclose()


def _client_id(key: str) -> str:
    """In hex, since an id may have no capital letter and keys may differ in nothing else."""
    return f"client-{key.encode().hex()}"
