"""A chat is a person's bare address, or a room's."""

from collections.abc import AsyncGenerator, Sequence

from postgate.adapters.platforms.shared.calls import as_outcome
from postgate.adapters.platforms.shared.downloads import Downloads
from postgate.adapters.platforms.shared.extras import require_extra
from postgate.adapters.platforms.xmpp import render
from postgate.adapters.platforms.xmpp.settings import XMPPSettings
from postgate.adapters.platforms.xmpp.stanzas import CORRECTION, element
from postgate.domain.content import Content
from postgate.domain.inbound import FileRef
from postgate.domain.outcomes import Looked, Outcome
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


class XMPP:
    Settings = XMPPSettings
    abilities = Abilities(
        text=render.LIMIT,
        account_pace=Pace(1, burst=10),  # Prosody's stock limit is 10 kB a second
        # Each correction is archived and may ring a phone, and clients accept only recent ones.
        edit_budget=10,
        edit_window_s=120,
        preview_interval_s=3,
        typing_lasts_s=25,
        max_file_bytes=100 * 1024 * 1024,  # the upload service refuses what is too large for it
    )

    def __init__(self, settings: XMPPSettings) -> None:
        require_extra("xmpp", "slixmpp")
        from postgate.adapters.platforms.xmpp.session import Session

        self._settings = settings
        self._downloads = Downloads(
            settings.files_base or f"https://{settings.domain}",
            [settings.domain, f"*.{settings.domain}", *settings.file_hosts],
        )
        self._session = Session(settings, self._downloads)
        if settings.corrections:
            self.edit = self._correct

    async def identify(self) -> Identity:
        await self._session.prepare_archive()
        return Identity(self._settings.jid, self._settings.jid)

    async def listen(self, inbox: Inbox) -> None:
        await self._session.listen(inbox)

    @as_outcome
    async def create(self, to: Destination, content: Content, key: str) -> Outcome:
        return await self._session.say(to.chat, content, key)

    @as_outcome
    async def _correct(
        self, to: Destination, message_id: str, content: Content, key: str
    ) -> Outcome:
        original = element(f"{CORRECTION}replace", id=message_id)
        return await self._session.say(to.chat, content, key, original)

    @as_outcome
    async def create_file(self, to: Destination, upload: Upload, key: str) -> Outcome:
        return await self._session.share(to.chat, upload, key)

    @as_outcome
    async def typing(self, to: Destination) -> Outcome:
        return await self._session.typing(to.chat)

    async def find(self, search: Search) -> Looked:
        return await self._session.find(search)

    def download(self, file: FileRef) -> AsyncGenerator[bytes, None]:
        return self._downloads.stream(file.ref)

    async def diagnose(self, chat: str | None) -> Sequence[Finding]:
        findings = [Finding("ok", "the message archive works"), *await self._session.diagnose()]
        if self._settings.server and self._settings.server.security == "none":
            findings.append(Finding("warning", "everything travels in plain text"))
        return findings

    async def aclose(self) -> None:
        await self._session.aclose()
        await self._downloads.aclose()
