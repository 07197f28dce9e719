"""The WhatsApp adapter. A status webhook that returns its label proves a send."""

import re
from collections.abc import AsyncGenerator, Iterator, Sequence
from typing import Annotated, Any
from urllib.parse import quote

from msgspec import Meta, Struct
from msgspec.structs import replace

from postgate.adapters.bodies import multipart
from postgate.adapters.platforms.meta.channel import RECEIPT_WAIT_S, REPLY_WINDOW_S, MetaChannel
from postgate.adapters.platforms.meta.settings import GraphId, MetaSettings
from postgate.adapters.platforms.shared import calls
from postgate.adapters.platforms.whatsapp import compose, diagnosis, events
from postgate.domain.content import Content
from postgate.domain.inbound import FileRef, Inbound
from postgate.domain.outcomes import Accepted, Outcome, Refused
from postgate.domain.platform import Abilities, Destination, Finding, Identity, Pace, Upload

_PRODUCT = {"messaging_product": "whatsapp"}
# Stands in for the phone number of a person who has a username, such as US.1349120865530274.
_USER_ID = re.compile(r"[A-Z]{2}\.[\w.]+")


class WhatsAppSettings(MetaSettings):
    phone_number_id: GraphId


class _Number(Struct):
    display_phone_number: str


class _Created(Struct):
    id: str


class _Sent(Struct):
    messages: Annotated[list[_Created], Meta(min_length=1)]


class _Success(Struct):
    success: bool


class _Media(Struct):
    url: str


class WhatsApp(MetaChannel):
    Settings = WhatsAppSettings
    abilities = Abilities(
        text=compose.TEXT_LIMIT,
        chat_paces=(Pace(6, burst=45),),
        account_pace=Pace(1 / 80, burst=80),
        reply_window_s=REPLY_WINDOW_S,
        max_file_bytes=100_000_000,
        receipts=True,
        quiet_s=RECEIPT_WAIT_S,
        typing_lasts_s=25,
        choices="buttons",
    )

    def __init__(self, settings: WhatsAppSettings) -> None:
        super().__init__(settings)
        self._id = settings.phone_number_id

    async def identify(self) -> Identity:
        with calls.for_operator("WhatsApp"):
            number = await self._graph.get(self._id, _Number, fields="display_phone_number")
        return Identity(self._id, number.display_phone_number)

    def _read(self, entries: list[Any]) -> Iterator[Inbound]:
        return events.read(entries, self._id)

    @calls.as_outcome
    async def create(self, to: Destination, content: Content, key: str) -> Outcome:
        return await self._send(to, compose.text_message(content), key)

    @calls.as_outcome
    async def create_file(self, to: Destination, upload: Upload, key: str) -> Outcome:
        file = replace(upload.file, media_type=compose.upload_type(upload.file))
        body = multipart({**_PRODUCT, "type": file.media_type}, "file", upload._replace(file=file))
        with calls.showing_nothing():
            media = await self._graph.post(
                f"{self._id}/media", _Created, body=body, timeout_s=calls.UPLOAD_TIMEOUT_S
            )
        return await self._send(to, compose.file_message(file, media.id), key)

    async def _send(self, to: Destination, message: dict[str, Any], key: str) -> Outcome:
        envelope = {
            **_PRODUCT,
            "recipient_type": "individual",
            "recipient" if _USER_ID.fullmatch(to.chat) else "to": to.chat,
            "biz_opaque_callback_data": events.label(key, to.chat),
        }
        sent = await self._graph.post(f"{self._id}/messages", _Sent, json=envelope | message)
        return Accepted(sent.messages[0].id)

    @calls.as_outcome
    async def typing(self, to: Destination) -> Outcome:
        if not to.context:
            return Refused("WhatsApp shows typing only in answer to a message")
        hint = {"status": "read", "message_id": to.context, "typing_indicator": {"type": "text"}}
        await self._graph.post(f"{self._id}/messages", _Success, json={**_PRODUCT, **hint})
        return Accepted()

    async def download(self, file: FileRef) -> AsyncGenerator[bytes, None]:
        with calls.for_operator("WhatsApp"):  # the address lasts five minutes, so it is not stored
            media = await self._graph.get(quote(file.ref, ""), _Media, phone_number_id=self._id)
        async with self._downloads.open(media.url, self._graph.credentials) as response:
            async for chunk in response.aiter_raw():
                yield chunk

    async def diagnose(self, chat: str | None) -> Sequence[Finding]:
        return await diagnosis.diagnose(self._graph, self._id)
