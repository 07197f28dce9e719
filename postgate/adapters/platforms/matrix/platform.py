from collections.abc import AsyncGenerator, Sequence
from contextlib import suppress
from typing import Any, ClassVar

import anyio
from msgspec import Struct

from postgate.adapters.platforms.matrix import compose
from postgate.adapters.platforms.matrix.api import Anything, Api, operator_error
from postgate.adapters.platforms.matrix.diagnosis import diagnose
from postgate.adapters.platforms.matrix.events import MESSAGE, fetch_event
from postgate.adapters.platforms.matrix.listener import Listener
from postgate.adapters.platforms.matrix.search import find
from postgate.adapters.platforms.matrix.settings import MatrixSettings
from postgate.adapters.platforms.shared.calls import Failed, as_outcome
from postgate.domain.content import Content
from postgate.domain.errors import Misconfigured
from postgate.domain.inbound import FileRef
from postgate.domain.outcomes import Accepted, Looked, NotSent, Outcome, Refused, Unknown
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

# The specification sets no window. Synapse's shortest is the 30 minutes of its memory cache.
KEY_WINDOW_S = 25 * 60
MAX_FILE_BYTES = 50 * 1024 * 1024  # Synapse's default
TYPING_LASTS_S = 8.0
TYPING_TIMEOUT_S = 2.0


class _Whoami(Struct):
    user_id: str


class _Sent(Struct):
    event_id: str


class Matrix:
    Settings: ClassVar[type[ChannelSettings]] = MatrixSettings

    def __init__(self, settings: MatrixSettings) -> None:
        self._settings = settings
        self._api = Api(settings)
        self._me = ""
        self._listener: Listener | None = None
        self._typing: dict[str, anyio.Event] = {}  # by room; set once the hint's call has ended
        limit = settings.rate_limit if settings.pacing else None
        pace = Pace(1 / limit.per_second, limit.burst_count) if limit else None
        self.abilities = Abilities(
            text=compose.TEXT_LIMIT,
            account_pace=pace,
            max_file_bytes=MAX_FILE_BYTES,
            key_window_s=KEY_WINDOW_S,
            preview_interval_s=max(1.0, pace.interval_s) if pace else 1.0,
            typing_lasts_s=TYPING_LASTS_S,
            choices="reactions",
        )

    async def identify(self) -> Identity:
        try:
            self._me = (await self._api.call(_Whoami, "GET", "account", "whoami")).user_id
        except Failed as failed:
            if failed.status == 200:
                raise Misconfigured(f"`api_base` is not a Matrix homeserver: {failed}") from None
            raise operator_error(failed) from None
        return Identity(self._me, self._me)

    async def listen(self, inbox: Inbox) -> None:
        # If the position has moved, another replica has been listening in the meantime.
        if self._listener is None or self._listener.position != inbox.cursor:
            self._listener = Listener(self._api, self._me, self._settings)
        await self._listener.run(inbox)

    @as_outcome
    async def create(self, to: Destination, content: Content, key: str) -> Outcome:
        return await self._post(to.chat, compose.message(to, content, key), key)

    @as_outcome
    async def create_file(self, to: Destination, upload: Upload, key: str) -> Outcome:
        mxc = await self._api.upload(upload)
        return await self._post(to.chat, compose.attachment(to, upload.file, mxc, key), key)

    def download(self, file: FileRef) -> AsyncGenerator[bytes, None]:
        return self._api.download(file.ref)

    async def edit(self, to: Destination, message_id: str, content: Content, key: str) -> Outcome:
        if to.chat in self._typing:
            await self._stop_typing(to.chat)
        # Servers accept edits that no client will show, so the original is looked at first.
        try:
            original = await fetch_event(self._api, to.chat, message_id)
        except Failed as failed:
            if not failed.for_good:
                unknown = isinstance(failed.outcome, Unknown)
                return NotSent(str(failed)) if unknown else failed.outcome
            original = None
        if original and original.is_redacted:
            return Refused("the message has been deleted", "gone")
        if original and original.sender != self._me:
            return Refused("the message belongs to another account", "frozen")
        try:
            await self._send(to.chat, compose.replacement(message_id, content, key), key)
        except Failed as failed:
            gone = original is None and failed.for_good and failed.status in (400, 404)
            return Refused(str(failed), "gone") if gone else failed.outcome
        return Accepted()

    async def delete(self, to: Destination, message_id: str, key: str) -> Outcome:
        try:
            await self._api.call(_Sent, "PUT", "rooms", to.chat, "redact", message_id, key, body={})
        except Failed as failed:
            if failed.for_good and failed.status in (403, 404):
                return Refused(str(failed), "frozen" if failed.status == 403 else "gone")
            return failed.outcome
        return Accepted()

    async def find(self, search: Search) -> Looked:
        return await find(self._api, self._me, search)

    async def typing(self, to: Destination) -> Outcome:
        ended = self._typing[to.chat] = anyio.Event()
        try:
            await self._set_typing(to.chat, {"typing": True, "timeout": int(TYPING_LASTS_S * 1000)})
        except Failed as failed:
            return failed.outcome
        finally:
            ended.set()
        return Accepted()

    async def diagnose(self, chat: str | None) -> Sequence[Finding]:
        return await diagnose(self._api, self._me, self._settings, chat)

    async def aclose(self) -> None:
        await self._api.aclose()

    async def _post(self, room: str, body: dict[str, Any], key: str) -> Accepted:
        # Always, because another process may have sent the hint.
        await self._stop_typing(room)
        return Accepted(await self._send(room, body, key))

    async def _send(self, room: str, body: dict[str, Any], key: str) -> str:
        sent = await self._api.call(_Sent, "PUT", "rooms", room, "send", MESSAGE, key, body=body)
        return sent.event_id

    async def _stop_typing(self, room: str) -> None:
        """A message does not end the hint by itself."""
        with anyio.move_on_after(TYPING_TIMEOUT_S), suppress(Failed):
            if hint_ended := self._typing.pop(room, None):
                await hint_ended.wait()
            await self._set_typing(room, {"typing": False})

    async def _set_typing(self, room: str, body: dict[str, Any]) -> None:
        await self._api.call(
            Anything,
            "PUT",
            "rooms",
            room,
            "typing",
            self._me,
            body=body,
            timeout_s=TYPING_TIMEOUT_S,
        )
