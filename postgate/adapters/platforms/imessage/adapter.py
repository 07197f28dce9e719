"""The iMessage platform."""

import re
from collections.abc import AsyncGenerator, Sequence

from msgspec import Struct

from postgate.adapters.bodies import multipart
from postgate.adapters.platforms.imessage import history, polling
from postgate.adapters.platforms.imessage.api import Api, Reply
from postgate.adapters.platforms.imessage.settings import IMessageSettings
from postgate.adapters.platforms.shared import calls
from postgate.adapters.platforms.shared.addressing import at_name
from postgate.adapters.platforms.shared.calls import Failed
from postgate.adapters.platforms.shared.plain import PLAIN, utf16_measure
from postgate.domain.content import Content, TextLimit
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
)

NAME = "BlueBubbles"
SEND_TIMEOUT_S = 130.0  # the server gives Messages two minutes
# The server puts a chat's name into an AppleScript as it is.
_CHAT = re.compile(r"\w+;[-+];[\w.+@-]+")


class _Server(Struct):
    computer_id: str
    server_version: str = ""
    os_version: str = ""
    detected_icloud: str | None = None


class IMessage:
    """It sends by AppleScript. Edits and typing would need the Mac's system protection off."""

    Settings = IMessageSettings
    abilities = Abilities(
        text=TextLimit(4_000, utf16_measure(PLAIN)),
        account_pace=Pace(1, burst=10),
        max_file_bytes=100_000_000,
        quiet_s=30,
        choices="reactions",
    )

    def __init__(self, settings: IMessageSettings) -> None:
        self._settings = settings
        self._api = Api(settings)

    async def identify(self) -> Identity:
        server = await self._server()
        account = server.detected_icloud or server.computer_id  # a Mac's name may change
        return Identity(account, account)

    async def listen(self, inbox: Inbox) -> None:
        mention = at_name(self._settings.name)
        with calls.for_operator(NAME):
            await polling.follow(self._api, inbox, mention, self._settings.poll_s)

    @calls.as_outcome
    async def create(self, to: Destination, content: Content, key: str) -> Outcome:
        message = _address(to, key) | {"message": PLAIN.render(content)}
        guid = await self._api.post("/message/text", json=message, timeout_s=SEND_TIMEOUT_S)
        return Accepted(guid)

    @calls.as_outcome
    async def create_file(self, to: Destination, upload: Upload, key: str) -> Outcome:
        fields = _address(to, key) | {"name": history.file_name(upload.file)}
        body = multipart(fields, "attachment", upload)
        guid = await self._api.post("/message/attachment", body=body, timeout_s=SEND_TIMEOUT_S)
        return Accepted(guid)

    async def find(self, search: Search) -> Looked:
        return await history.find(self._api, search)

    def download(self, file: FileRef) -> AsyncGenerator[bytes, None]:
        return self._api.attachment(file.ref)

    async def diagnose(self, chat: str | None) -> Sequence[Finding]:
        server, address = await self._server(), self._settings.api_base
        findings = [Finding("ok", f"{NAME} {server.server_version} on macOS {server.os_version}")]
        try:
            await self._api.rows(limit=1)
        except Failed as failed:
            text = f"the server cannot read messages; does it have Full Disk Access? {failed}"
            findings.append(Finding("problem", text))
        if address.scheme == "http" and address.host not in ("127.0.0.1", "localhost", "[::1]"):
            findings.append(Finding("warning", "the password crosses the network unencrypted"))
        if any(each.isdecimal() for each in self._settings.allow):
            text = 'write numbers in allow with their plus, in quotes: "+15550100001"'
            findings.append(Finding("problem", text))
        return findings

    async def aclose(self) -> None:
        await self._api.aclose()

    async def _server(self) -> _Server:
        with calls.for_operator(NAME):
            return (await self._api.call("GET", "/server/info", Reply[_Server])).data


def _address(to: Destination, key: str) -> dict[str, str]:
    if not _CHAT.fullmatch(to.chat):
        raise Failed(Refused("an iMessage chat is named like iMessage;-;+15550100001"))
    return {"chatGuid": to.chat, "tempGuid": key, "method": "apple-script"}
