"""The Feishu platform."""

import time
from collections.abc import AsyncGenerator, Sequence
from typing import ClassVar

import msgspec
from msgspec import Struct

from postgate.adapters.bodies import multipart
from postgate.adapters.platforms.feishu import cards, diagnosis, history, webhook
from postgate.adapters.platforms.feishu.api import MESSAGES, NAME, Api, message_path
from postgate.adapters.platforms.feishu.connection import Connection
from postgate.adapters.platforms.feishu.events import Events
from postgate.adapters.platforms.feishu.messages import Bot, Item
from postgate.adapters.platforms.feishu.settings import FeishuSettings
from postgate.adapters.platforms.shared.calls import (
    UPLOAD_TIMEOUT_S,
    Failed,
    as_outcome,
    for_operator,
    showing_nothing,
)
from postgate.adapters.platforms.shared.webhooks import wait_for_webhooks
from postgate.domain.content import Content
from postgate.domain.errors import Misconfigured
from postgate.domain.inbound import FileRef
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

KEY_WINDOW_S = 3600
MAX_IMAGE_BYTES = 10_000_000
IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp", "image/bmp")
# The message cannot be replied to: invisible to the bot, of the wrong kind, or self-destructing.
_NO_REPLIES = ("230050", "230054", "230111")

_FOUR_A_SECOND = Pace(0.25)
# Each endpoint takes 50 calls a second and 1,000 a minute.
_PER_ENDPOINT = Pace(0.062, burst=30)


class _Profile(Struct):
    open_id: str = ""
    app_name: str = ""


class _BotInfo(Struct):
    bot: _Profile


class _Sent(Struct):
    data: Item


class _Uploaded(Struct):
    data: dict[str, str]


class Feishu:
    Settings: ClassVar[type[ChannelSettings]] = FeishuSettings

    abilities = Abilities(
        text=cards.LIMIT,
        chat_paces=(_FOUR_A_SECOND,),
        group_paces=(_FOUR_A_SECOND,),
        account_pace=_PER_ENDPOINT,
        account_edit_pace=_PER_ENDPOINT,
        edit_window_s=14 * 24 * 3600,
        max_file_bytes=30_000_000,
        key_window_s=KEY_WINDOW_S,
        choices="buttons",
    )

    _events: Events  # set by identify

    def __init__(self, settings: FeishuSettings) -> None:
        self._settings = settings
        self._api = Api(settings)

    async def identify(self) -> Identity:
        with for_operator(NAME):
            me = (await self._api.call("GET", "/open-apis/bot/v3/info", _BotInfo)).bot
        if not me.open_id:
            raise Misconfigured("the Feishu app has no bot: add that feature and publish a version")
        self._events = Events(self._api, Bot(self._settings.app_id, me.open_id))
        return Identity(self._settings.app_id, me.app_name)

    async def listen(self, inbox: Inbox) -> None:
        if self._settings.webhook:
            await wait_for_webhooks(inbox)
        else:
            await Connection(self._api, self._events, inbox).run()

    async def receive(self, request: Webhook, inbox: Inbox) -> WebhookReply:
        key, token = self._settings.encrypt_key, self._settings.verification_token
        if not (self._settings.webhook and key and token):
            return WebhookReply(404, b"this channel has no webhook")
        return await webhook.receive(request, key, token, self._events, inbox)

    @as_outcome
    async def create(self, to: Destination, content: Content, key: str) -> Outcome:
        return await self._send(to, "interactive", cards.card(content, key, to.thread), key)

    @as_outcome
    async def create_file(self, to: Destination, upload: Upload, key: str) -> Outcome:
        with showing_nothing():
            kind, keys = await self._upload(upload)
        return await self._send(to, kind, msgspec.json.encode(keys).decode(), key)

    @as_outcome
    async def edit(self, to: Destination, message_id: str, content: Content, key: str) -> Outcome:
        card = cards.card(content, key, to.thread)
        await self._api.call("PATCH", message_path(message_id), Struct, json={"content": card})
        return Accepted()

    @as_outcome
    async def delete(self, to: Destination, message_id: str, key: str) -> Outcome:
        await self._api.call("DELETE", message_path(message_id), Struct)
        return Accepted()

    async def find(self, search: Search) -> Looked:
        return await history.find(self._api, self._events.bot, search)

    def download(self, file: FileRef) -> AsyncGenerator[bytes, None]:
        return self._api.download(file.ref)

    async def diagnose(self, chat: str | None) -> Sequence[Finding]:
        return await diagnosis.diagnose(self._api, self._settings, chat)

    async def aclose(self) -> None:
        await self._api.aclose()

    async def _send(self, to: Destination, kind: str, content: str, key: str) -> Outcome:
        body = {"msg_type": kind, "content": content, "uuid": key}
        if to.reply_to and to.reply_to != to.thread:
            try:
                return await self._reply(to.reply_to, body, to)
            except Failed as failed:
                if not _cannot_be_replied_to(failed):
                    raise
            # This may be a repeat, and a uuid is only known to hold within one endpoint.
            since = time.time() - KEY_WINDOW_S
            search = Search(to=to, key=key, content=Content(""), began_at=since, sightings=())
            if copies := (await self.find(search)).copies:
                return Accepted(copies[0])
        if to.thread:
            return await self._reply(to.thread, body, to)
        params = {"receive_id_type": "open_id" if to.chat.startswith("ou_") else "chat_id"}
        sent = await self._api.call(
            "POST", MESSAGES, _Sent, params=params, json={**body, "receive_id": to.chat}
        )
        return Accepted(sent.data.message_id)

    async def _reply(self, parent: str, body: dict[str, str], to: Destination) -> Outcome:
        json = {**body, "reply_in_thread": bool(to.thread)}
        sent = await self._api.call("POST", f"{message_path(parent)}/reply", _Sent, json=json)
        return Accepted(sent.data.message_id)

    async def _upload(self, upload: Upload) -> tuple[str, dict[str, str]]:
        file = upload.file
        if file.media_type in IMAGE_TYPES and file.size <= MAX_IMAGE_BYTES:
            try:
                return await self._upload_as("image", {"image_type": "message"}, upload)
            except Failed as failed:
                if not failed.for_good:  # a picture that Feishu refuses may still pass as a file
                    raise
        return await self._upload_as(
            "file", {"file_type": "stream", "file_name": file.name}, upload
        )

    async def _upload_as(
        self, kind: str, fields: dict[str, str], upload: Upload
    ) -> tuple[str, dict[str, str]]:
        path, body = f"/open-apis/im/v1/{kind}s", multipart(fields, kind, upload)
        reply = await self._api.call("POST", path, _Uploaded, body=body, timeout_s=UPLOAD_TIMEOUT_S)
        return kind, reply.data


def _cannot_be_replied_to(failed: Failed) -> bool:
    gone = isinstance(failed.outcome, Refused) and failed.outcome.why == "gone"
    return gone or failed.code in _NO_REPLIES
