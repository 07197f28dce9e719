"""The Signal platform."""

from base64 import b64decode
from collections.abc import AsyncGenerator, Sequence
from typing import Any
from urllib.parse import quote

from msgspec import Struct

from postgate.adapters.agents.sse import Parser
from postgate.adapters.bodies import media_type_of
from postgate.adapters.http import MAX_BODY_BYTES
from postgate.adapters.platforms.shared import calls
from postgate.adapters.platforms.shared.calls import Failed
from postgate.adapters.platforms.signal import envelopes, render
from postgate.adapters.platforms.signal.daemon import NO_SUCH_METHOD, SILENCE_S, Daemon, Sent
from postgate.adapters.platforms.signal.settings import SignalSettings
from postgate.domain.content import Content
from postgate.domain.errors import Misconfigured, PostgateError, Unreachable
from postgate.domain.inbound import FileRef, Inbound
from postgate.domain.outcomes import Accepted, Outcome
from postgate.domain.platform import Abilities, Destination, Finding, Identity, Inbox, Pace, Upload

NAME = "signal-cli"
MAX_DOWNLOAD_BYTES = MAX_BODY_BYTES * 3 // 4 - 1024  # it comes as Base64 in one reply


class _Account(Struct):
    number: str | None


class _Attachment(Struct):
    data: str


class _Known(Struct, rename="camel"):
    trust_level: str


class Signal:
    """There is no `edit`: the daemon reports success even for one that the apps will ignore."""

    Settings = SignalSettings
    abilities = Abilities(
        text=render.LIMIT,
        chat_paces=(Pace(1, burst=5),),
        max_file_bytes=14_000_000,  # as Base64, within the JSON parser's 20 million characters
        typing_lasts_s=15,
        choices="reactions",
    )

    def __init__(self, settings: SignalSettings) -> None:
        self._settings = settings
        self._daemon = Daemon(settings)
        self._unstored: list[Inbound] = []  # the daemon never gives them again

    async def identify(self) -> Identity:
        account = self._settings.account
        try:
            accounts = await self._daemon.call("listAccounts", list[_Account])
        except Failed as failed:
            if failed.code == str(NO_SUCH_METHOD):
                # Such a daemon ignores `account`, and would send as whoever it was started for.
                raise Misconfigured("start the signal-cli daemon without -a") from None
            raise failed.for_operator(NAME) from None
        if _Account(account) not in accounts:
            raise Misconfigured(f"signal-cli has no account {account}: register or link it")
        return Identity(account, account)

    async def listen(self, inbox: Inbox) -> None:
        await self._store(inbox)
        parser = Parser()
        async with self._daemon.events() as chunks:
            inbox.heard(SILENCE_S)
            async for chunk in chunks:
                for event in parser.feed(chunk):
                    self._unstored += envelopes.read(event.data, self._settings.account)
                await self._store(inbox)
                inbox.heard(SILENCE_S)
        raise Unreachable("signal-cli ended its stream of events")

    async def _store(self, inbox: Inbox) -> None:
        if self._unstored:
            await inbox.store(self._unstored)
            self._unstored = []

    @calls.as_outcome
    async def create(self, to: Destination, content: Content, key: str) -> Outcome:
        return Accepted(await self._daemon.send(**_address(to), **render.fields(content)))

    @calls.as_outcome
    async def create_file(self, to: Destination, upload: Upload, key: str) -> Outcome:
        name = quote(upload.file.name, safe="") or "file"
        prefix = f"data:{media_type_of(upload.file)};filename={name};base64,"
        return Accepted(await self._daemon.send_file(prefix, upload, **_address(to)))

    @calls.as_outcome
    async def typing(self, to: Destination) -> Outcome:
        await self._daemon.call("sendTyping", Sent, **_address(Destination(to.chat)))
        return Accepted()

    async def download(self, file: FileRef) -> AsyncGenerator[bytes, None]:
        if (file.size or 0) > MAX_DOWNLOAD_BYTES:
            raise PostgateError("the file is too large to be fetched from signal-cli")
        with calls.for_operator(NAME):
            attachment = await self._daemon.call("getAttachment", _Attachment, id=file.ref)
        yield b64decode(attachment.data)

    async def diagnose(self, chat: str | None) -> Sequence[Finding]:
        with calls.for_operator(NAME):
            about = await self._daemon.call("version", dict[str, str])
            known = await self._daemon.call("listIdentities", list[_Known])
        findings = [Finding("ok", f"signal-cli {about.get('version', '')}")]
        if untrusted := known.count(_Known("UNTRUSTED")):
            text = f"untrusted safety numbers: {untrusted}; sends fail until `signal-cli trust`"
            findings.append(Finding("warning", text))
        if self._settings.api_base.host not in ("127.0.0.1", "localhost", "[::1]"):
            text = "the daemon has no authentication: whoever reaches it controls the account"
            findings.append(Finding("warning", text))
        if any("-" not in each and each != "*" for each in self._settings.allow):
            findings.append(Finding("problem", "allow takes account UUIDs, not phone numbers"))
        return findings

    async def aclose(self) -> None:
        await self._daemon.aclose()


def _address(to: Destination) -> dict[str, Any]:
    group = to.chat.removeprefix(envelopes.GROUP)
    address: dict[str, Any] = {"recipient" if group == to.chat else "groupId": [group]}
    author, _, timestamp = to.reply_to.partition(":")
    if timestamp.isdecimal():
        address |= {"quoteAuthor": author, "quoteTimestamp": int(timestamp)}
    return address
