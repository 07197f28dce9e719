"""The LINE adapter. It always pushes: a reply would be free, but takes no retry key."""

import base64
import hmac
import uuid
from collections.abc import AsyncGenerator, Sequence
from typing import Annotated

from msgspec import Meta, Struct

from postgate.adapters.platforms.line import compose, diagnosis, events
from postgate.adapters.platforms.line.api import Api
from postgate.adapters.platforms.line.settings import LineSettings
from postgate.adapters.platforms.shared import calls
from postgate.adapters.platforms.shared.downloads import Downloads
from postgate.adapters.platforms.shared.webhooks import (
    FORGED,
    MALFORMED,
    matches,
    wait_for_webhooks,
)
from postgate.domain.content import Content
from postgate.domain.errors import PostgateError, Unreachable
from postgate.domain.inbound import FileRef
from postgate.domain.outcomes import Accepted, Outcome, Refused
from postgate.domain.platform import (
    Abilities,
    Destination,
    Finding,
    Identity,
    Inbox,
    Pace,
    Webhook,
    WebhookReply,
)

LOADING_S = 20


class _Bot(Struct, rename="camel"):
    user_id: str
    basic_id: str


class _SentMessage(Struct):
    id: str | int


class _Sent(Struct, rename="camel"):
    sent_messages: Annotated[list[_SentMessage], Meta(min_length=1)]


class Line:
    Settings = LineSettings
    abilities = Abilities(
        text=compose.TEXT_LIMIT,
        account_pace=Pace(1 / 2000, burst=200),
        key_window_s=24 * 3600,
        typing_lasts_s=LOADING_S,
        choices="buttons",
    )

    def __init__(self, settings: LineSettings) -> None:
        self._settings = settings
        self._api = Api(settings)
        self._downloads = Downloads(settings.content_base)

    async def identify(self) -> Identity:
        with calls.for_operator("LINE"):
            bot = await self._api.call("GET", "info", _Bot)
        return Identity(bot.user_id, bot.basic_id)

    async def listen(self, inbox: Inbox) -> None:
        await wait_for_webhooks(inbox)

    async def receive(self, request: Webhook, inbox: Inbox) -> WebhookReply:
        secret = self._settings.channel_secret.get_secret_value().encode()
        signature = base64.b64encode(hmac.digest(secret, request.body, "sha256")).decode()
        if not matches(request.headers.get("x-line-signature", ""), signature):
            return FORGED
        if (batch := calls.parse(request.body, events.Batch)) is None:
            return MALFORMED
        if items := list(events.read(batch)):
            await inbox.store(items)
        return WebhookReply(200)

    @calls.as_outcome
    async def create(self, to: Destination, content: Content, key: str) -> Outcome:
        message = compose.message(content, key, events.quote_token(to.reply_to))
        sent = await self._api.call(
            "POST",
            "message/push",
            _Sent,
            json={"to": to.chat, "messages": [message]},
            headers={"x-line-retry-key": str(uuid.uuid5(uuid.NAMESPACE_OID, key))},
        )
        # A press does not tell the id of its message, so that message is known by its key.
        return Accepted(key if content.buttons else str(sent.sent_messages[0].id))

    @calls.as_outcome
    async def typing(self, to: Destination) -> Outcome:
        if not to.chat.startswith("U"):
            return Refused("LINE shows no loading animation in a group")
        hint = {"chatId": to.chat, "loadingSeconds": LOADING_S}
        await self._api.call("POST", "chat/loading/start", dict, json=hint)
        return Accepted()

    async def download(self, file: FileRef) -> AsyncGenerator[bytes, None]:
        url = self._api.content_url(file.ref)
        try:
            async with self._downloads.open(url, self._api.credentials) as response:
                async for chunk in response.aiter_raw():
                    yield chunk
        except PostgateError as error:
            if not isinstance(error, Unreachable) and await self._api.may_become_ready(file.ref):
                raise Unreachable("LINE is still preparing the file") from None
            raise

    async def diagnose(self, chat: str | None) -> Sequence[Finding]:
        return await diagnosis.diagnose(self._api)

    async def aclose(self) -> None:
        await self._api.aclose()
        await self._downloads.aclose()
