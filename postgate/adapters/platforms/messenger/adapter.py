"""The Messenger adapter. An echo that returns its label proves a send."""

from collections.abc import AsyncGenerator, Iterator, Sequence
from typing import Any

import msgspec
from msgspec import Struct

from postgate.adapters.bodies import multipart
from postgate.adapters.platforms.messenger import compose, diagnosis, events
from postgate.adapters.platforms.meta.channel import RECEIPT_WAIT_S, REPLY_WINDOW_S, MetaChannel
from postgate.adapters.platforms.meta.settings import GraphId, MetaSettings
from postgate.adapters.platforms.shared import calls
from postgate.domain.content import Content
from postgate.domain.inbound import FileRef, Inbound
from postgate.domain.outcomes import Accepted, Outcome
from postgate.domain.platform import Abilities, Destination, Finding, Identity, Pace, Upload


class MessengerSettings(MetaSettings):
    page_id: GraphId


class _Profile(Struct):
    data: list[Any]


class _Addressed(Struct):
    recipient_id: str


class _Sent(Struct):
    message_id: str


class _Uploaded(Struct):
    attachment_id: str


class Messenger(MetaChannel):
    Settings = MessengerSettings
    abilities = Abilities(
        text=compose.TEXT_LIMIT,
        account_pace=Pace(1 / 300, burst=300),
        reply_window_s=REPLY_WINDOW_S,
        max_file_bytes=25_000_000,
        receipts=True,
        quiet_s=RECEIPT_WAIT_S,
        typing_lasts_s=20,
        choices="buttons",
    )

    def __init__(self, settings: MessengerSettings) -> None:
        super().__init__(settings)
        self._id = settings.page_id

    async def identify(self) -> Identity:
        # Reading the Page itself would need a permission that messaging does not.
        with calls.for_operator("Messenger"):
            await self._graph.get(f"{self._id}/messenger_profile", _Profile, fields="get_started")
        return Identity(self._id, f"m.me/{self._id}")

    def _read(self, entries: list[Any]) -> Iterator[Inbound]:
        return events.read(entries, self._id)

    @calls.as_outcome
    async def create(self, to: Destination, content: Content, key: str) -> Outcome:
        # A press does not tell the mid of its message, so that message is known by its key.
        named = key if content.buttons else ""
        mid = await self._send(to, compose.text_message(content, key), events.label(key, named))
        return Accepted(named or mid)

    @calls.as_outcome
    async def create_file(self, to: Destination, upload: Upload, key: str) -> Outcome:
        kind = compose.kind_of(upload.file)
        described = msgspec.json.encode(compose.attachment(kind, is_reusable=True)).decode()
        with calls.showing_nothing():
            uploaded = await self._graph.post(
                f"{self._id}/message_attachments",
                _Uploaded,
                body=multipart({"message": described}, "filedata", upload),
                timeout_s=calls.UPLOAD_TIMEOUT_S,
            )
        message = compose.attachment(kind, attachment_id=uploaded.attachment_id)
        return Accepted(await self._send(to, message, events.label(key)))

    async def _send(self, to: Destination, message: dict[str, Any], label: str) -> str:
        envelope = {
            "recipient": {"id": to.chat},
            "messaging_type": "RESPONSE",
            "message": {**message, "metadata": label},
        }
        return (await self._graph.post(f"{self._id}/messages", _Sent, json=envelope)).message_id

    @calls.as_outcome
    async def typing(self, to: Destination) -> Outcome:
        hint = {"recipient": {"id": to.chat}, "sender_action": "typing_on"}
        await self._graph.post(f"{self._id}/messages", _Addressed, json=hint)
        return Accepted()

    def download(self, file: FileRef) -> AsyncGenerator[bytes, None]:
        return self._downloads.stream(file.ref)

    async def diagnose(self, chat: str | None) -> Sequence[Finding]:
        return await diagnosis.diagnose(self._graph, self._id)
