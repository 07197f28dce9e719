"""The signed webhook channel. Its settings say what the other system can do."""

import base64
import hashlib
from collections.abc import AsyncGenerator, Sequence
from typing import Annotated, Any, Literal

from pydantic import AnyHttpUrl, Field

from postgate.adapters import standard_webhooks
from postgate.adapters.html import to_html
from postgate.adapters.platforms.shared.calls import as_outcome, for_operator
from postgate.adapters.platforms.shared.plain import PLAIN, utf16_measure
from postgate.adapters.platforms.shared.webhooks import wait_for_webhooks
from postgate.adapters.platforms.webhook import inbound
from postgate.adapters.platforms.webhook.endpoint import NAME, Endpoint
from postgate.adapters.standard_webhooks import SigningSecret
from postgate.domain.content import Content, TextLimit
from postgate.domain.inbound import FileRef
from postgate.domain.outcomes import Accepted, Outcome
from postgate.domain.platform import (
    Abilities,
    Destination,
    Finding,
    Identity,
    Inbox,
    Upload,
    Webhook,
    WebhookReply,
)
from postgate.domain.policy import ChannelSettings, Seconds

MAX_FILE_BYTES = 10 * 2**20  # it is signed, and so held, whole


class WebhookSettings(ChannelSettings):
    api_base: AnyHttpUrl
    secret: SigningSecret
    old_secret: SigningSecret | None = None
    supports: frozenset[Literal["edits", "buttons", "files"]] = frozenset()
    dedupe_s: Seconds | None = None
    max_chars: Annotated[int, Field(ge=100)] = 16_000


class SignedWebhook:
    Settings = WebhookSettings

    def __init__(self, settings: WebhookSettings) -> None:
        self._settings = settings
        self._keys = [key for key in (settings.secret, settings.old_secret) if key]
        self._endpoint = Endpoint(str(settings.api_base), self._keys)
        self.abilities = Abilities(
            text=TextLimit(settings.max_chars, utf16_measure(PLAIN)),
            max_file_bytes=MAX_FILE_BYTES * ("files" in settings.supports),
            key_window_s=settings.dedupe_s or 0,
            choices="buttons" if "buttons" in settings.supports else "text",
        )
        if "edits" in settings.supports:
            self.edit, self.delete = self._edit, self._delete
        if "files" in settings.supports:
            self.create_file, self.download = self._create_file, self._download

    async def identify(self) -> Identity:
        with for_operator(NAME):
            await self._endpoint.post("ping", {})
        # The path and the query may hold a token.
        url = self._settings.api_base
        return Identity(hashlib.sha256(str(url).encode()).hexdigest()[:24], url.host or "")

    async def listen(self, inbox: Inbox) -> None:
        await wait_for_webhooks(inbox)

    async def receive(self, request: Webhook, inbox: Inbox) -> WebhookReply:
        if request.method != "POST":
            return WebhookReply(405, b"use POST")
        try:
            id = standard_webhooks.verify(self._keys, request.headers, request.body)
            item = inbound.read(request.body, id)
        except standard_webhooks.Unverified as error:
            return WebhookReply(401, str(error).encode())
        except ValueError as error:
            return WebhookReply(400, str(error).encode())
        await inbox.store([item])
        return WebhookReply(204)

    @as_outcome
    async def create(self, to: Destination, content: Content, key: str) -> Outcome:
        await self._endpoint.post("message.create", _place(to, key) | _shown(content), key)
        return Accepted(key)

    @as_outcome
    async def _edit(self, to: Destination, message_id: str, content: Content, key: str) -> Outcome:
        await self._endpoint.post("message.edit", _place(to, message_id) | _shown(content), key)
        return Accepted()

    @as_outcome
    async def _delete(self, to: Destination, message_id: str, key: str) -> Outcome:
        await self._endpoint.post("message.delete", _place(to, message_id), key)
        return Accepted()

    @as_outcome
    async def _create_file(self, to: Destination, upload: Upload, key: str) -> Outcome:
        data = b"".join([chunk async for chunk in upload.chunks()])
        file = {"name": upload.file.name, "media_type": upload.file.media_type}
        encoded = {"base64": base64.b64encode(data).decode()}
        await self._endpoint.post("file.create", _place(to, key) | file | encoded, key)
        return Accepted(key)

    def _download(self, file: FileRef) -> AsyncGenerator[bytes, None]:
        return self._endpoint.fetch_file(file.ref)

    async def diagnose(self, chat: str | None) -> Sequence[Finding]:
        await self.identify()
        findings = [Finding("ok", "the endpoint accepts a signed ping")]
        url = self._settings.api_base
        if url.scheme == "http" and url.host not in ("localhost", "127.0.0.1", "[::1]"):
            findings.append(Finding("warning", "api_base is not HTTPS, so others can read answers"))
        if not self._settings.dedupe_s:
            findings.append(Finding("warning", "without dedupe_s, a lost send may show twice"))
        return findings

    async def aclose(self) -> None:
        await self._endpoint.aclose()


def _place(to: Destination, message_id: str) -> dict[str, Any]:
    return {"chat": to.chat, "thread": to.thread, "reply_to": to.reply_to, "id": message_id}


def _shown(content: Content) -> dict[str, Any]:
    return {
        "text": PLAIN.render(content),
        "html": to_html(content),
        "buttons": [{"label": each.label, "button": each.data} for each in content.buttons],
        "streaming": content.streaming,
    }
