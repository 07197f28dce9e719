"""The QQ platform. It only replies: a message that answers none would have no key."""

from collections.abc import AsyncGenerator, Sequence
from typing import Any

from msgspec import Struct

from postgate.adapters.platforms.qq import events, render, webhook
from postgate.adapters.platforms.qq.api import TAKEN, Api
from postgate.adapters.platforms.qq.settings import QQSettings
from postgate.adapters.platforms.shared import calls
from postgate.adapters.platforms.shared.calls import Failed
from postgate.adapters.platforms.shared.downloads import Downloads
from postgate.adapters.platforms.shared.inline_files import json_with_file
from postgate.adapters.platforms.shared.selfhosted import segment
from postgate.adapters.platforms.shared.webhooks import FORGED, MALFORMED, wait_for_webhooks
from postgate.domain.content import Content
from postgate.domain.ids import digest
from postgate.domain.inbound import FileRef
from postgate.domain.outcomes import Accepted, Outcome, Refused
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

FILE_HOSTS = ("*.qq.com", "*.qq.com.cn", "*.qpic.cn", "*.ugcimg.cn")
STALE_QUESTION_S = 120
TEXT, MEDIA = 0, 7
IMAGE, FILE = 1, 4


class _Bot(Struct):
    username: str


class _Sent(Struct):
    id: str


class _Uploaded(Struct):
    file_info: str


class QQ:
    Settings = QQSettings
    abilities = Abilities(
        text=render.LIMIT,
        reply_window_s=3600,  # five minutes in a group, where QQ's refusal ends the post
        reply_quota=4,
        key_window_s=3600,
        max_file_bytes=10_000_000,
    )

    def __init__(self, settings: QQSettings) -> None:
        self._settings = settings
        self._api = Api(settings)
        self._signer = webhook.Signer(settings.secret)
        self._downloads = Downloads(settings.api_base, FILE_HOSTS)

    async def identify(self) -> Identity:
        with calls.for_operator("QQ"):
            bot = await self._api.call("GET", "/users/@me", _Bot)
        return Identity(self._settings.app_id, bot.username)

    async def listen(self, inbox: Inbox) -> None:
        await wait_for_webhooks(inbox)

    async def receive(self, request: Webhook, inbox: Inbox) -> WebhookReply:
        payload = calls.parse(request.body, webhook.Payload)
        if payload and payload.op == webhook.ADDRESS_CHECK:
            return self._signer.answer(payload)
        if not self._signer.signed(request):
            return FORGED
        if payload is None:
            return MALFORMED
        if message := events.read(payload):
            await inbox.store([message])
        return webhook.ACKNOWLEDGED

    @calls.as_outcome
    async def create(self, to: Destination, content: Content, key: str) -> Outcome:
        message = {"msg_type": TEXT, "content": render.text(content)}
        return await self._reply(to, message | _as_reply(to, key), key)

    @calls.as_outcome
    async def create_file(self, to: Destination, upload: Upload, key: str) -> Outcome:
        reply = _as_reply(to, key)
        is_image = upload.file.media_type in ("image/png", "image/jpeg")
        about = {"file_type": IMAGE if is_image else FILE, "file_name": upload.file.name}
        body = json_with_file(
            lambda data: {**about, "srv_send_msg": False, "file_data": data}, upload
        )
        with calls.showing_nothing():
            uploaded = await self._api.call(
                "POST", f"{_path(to)}/files", _Uploaded, body=body, timeout_s=calls.UPLOAD_TIMEOUT_S
            )
        message = {"msg_type": MEDIA, "content": " ", "media": {"file_info": uploaded.file_info}}
        return await self._reply(to, message | reply, key)

    async def _reply(self, to: Destination, message: dict[str, Any], key: str) -> Accepted:
        try:
            sent = await self._api.call("POST", f"{_path(to)}/messages", _Sent, json=message)
        except Failed as failed:
            if failed.code in TAKEN:
                return Accepted(key)  # QQ does not tell the id
            raise
        return Accepted(sent.id)

    def download(self, file: FileRef) -> AsyncGenerator[bytes, None]:
        return self._downloads.stream(file.ref)

    async def diagnose(self, chat: str | None) -> Sequence[Finding]:
        findings = [Finding("ok", f"QQ knows the bot as {(await self.identify()).name}")]
        if any(each.isdecimal() and len(each) < 16 for each in self._settings.allow):
            findings.append(Finding("problem", "allow takes OpenIDs, not QQ numbers"))
        return findings

    async def aclose(self) -> None:
        await self._api.aclose()
        await self._downloads.aclose()


def _path(to: Destination) -> str:
    id = to.chat.removeprefix(events.GROUP)
    return f"/v2/{'users' if id == to.chat else 'groups'}/{segment(id)}"


def _as_reply(to: Destination, key: str) -> dict[str, Any]:
    """A question has a quota of its own, but a much later message leaves more time."""
    if not to.context:
        raise Failed(Refused("a QQ bot can only reply, and nobody has written here", "window"))
    latest_at, _, latest = to.context.partition(":")
    asked_at, _, question = to.reply_to.partition(":")
    recent = asked_at.isdecimal() and int(latest_at) - int(asked_at) < STALE_QUESTION_S
    # Drawn from 31 bits, so that two replies to one message do not share a number.
    sequence = int(digest(key), 16) % (2**31 - 1) + 1
    return {"msg_id": question if recent else latest, "msg_seq": sequence}
