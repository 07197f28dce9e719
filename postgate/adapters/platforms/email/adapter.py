"""A chat is one person's address, and a thread is the Message-ID of its first mail."""

from collections.abc import AsyncGenerator, Sequence

import anyio
import msgspec

from postgate.adapters.platforms.email import reading, screening, writing
from postgate.adapters.platforms.email.reading import Latest
from postgate.adapters.platforms.email.settings import ADDRESS, EmailSettings
from postgate.adapters.platforms.shared.extras import require_extra
from postgate.domain.content import Content, TextLimit
from postgate.domain.errors import PostgateError
from postgate.domain.inbound import FileRef
from postgate.domain.outcomes import NotSent, Outcome, Refused
from postgate.domain.platform import Abilities, Destination, Finding, Identity, Inbox, Pace, Upload

MAILS_TO_DIAGNOSE = 10


class Email:
    Settings = EmailSettings
    abilities = Abilities(
        text=TextLimit(100_000, lambda content: len(content.text)),
        account_pace=Pace(2, burst=10),
        max_file_bytes=18_000_000,  # 25 MB in base64, which most providers take
        quiet_s=60,
    )

    def __init__(self, settings: EmailSettings) -> None:
        require_extra("email", "imapclient", "aiosmtplib")
        from postgate.adapters.platforms.email import imap, listener, smtp

        self._settings = settings
        self._imap, self._smtp = imap, smtp
        self._listener = listener.Listener(settings)

    async def identify(self) -> Identity:
        async with self._imap.opened(self._settings), self._smtp.session(self._settings):
            return Identity(self._settings.address, self._settings.address)

    async def listen(self, inbox: Inbox) -> None:
        await self._listener.run(inbox)

    async def create(self, to: Destination, content: Content, key: str) -> Outcome:
        return await self._send(to, content, key)

    async def create_file(self, to: Destination, upload: Upload, key: str) -> Outcome:
        data = b"".join([chunk async for chunk in upload.chunks()])
        return await self._send(to, Content("", file=upload.file), key, data)

    async def _send(
        self, to: Destination, content: Content, key: str, attachment: bytes = b""
    ) -> Outcome:
        if not ADDRESS.fullmatch(to.chat):
            return Refused("the chat is not a plain email address")
        try:
            latest = await self._latest_in(to)
        except PostgateError as error:
            return NotSent(str(error))

        def written() -> bytes:
            mail = writing.compose(self._settings, to.chat, latest, content, key)
            if content.file:
                writing.attach(mail, content.file, attachment)
            return mail.as_bytes()

        data = await anyio.to_thread.run_sync(written)
        message_id = writing.message_id(self._settings, key)
        return await self._smtp.submit(self._settings, to.chat, data, message_id)

    async def _latest_in(self, to: Destination) -> Latest | None:
        if not reading.MESSAGE_ID.fullmatch(root := f"<{to.thread}>"):
            return None
        latest = msgspec.json.decode(to.context, type=Latest) if to.context else None
        if latest and latest.thread == to.thread:
            return latest
        # The person has since written in another thread, and a reply needs this one's subject.
        async with self._imap.opened(self._settings) as mailbox:
            in_thread = ("OR", "HEADER", "Message-ID", root, "HEADER", "References", root)
            uids = await mailbox.search("FROM", to.chat, *in_thread)
            entry = await mailbox.entry(uids[-1]) if uids else None
        if entry is None:
            return Latest(to.thread, to.thread, "")
        return reading.latest_of(reading.parse(entry.headers), to.thread)._replace(thread=to.thread)

    async def download(self, file: FileRef) -> AsyncGenerator[bytes, None]:
        validity, uid, index = map(int, file.ref.split("."))
        async with self._imap.opened(self._settings) as mailbox:
            data = await mailbox.whole(uid) if mailbox.validity == validity else None
        if not data:
            raise PostgateError("the mail with this attachment is no longer in the folder")
        yield await anyio.to_thread.run_sync(
            lambda: reading.content_of(list(reading.attachments(reading.parse(data)))[index])
        )

    async def diagnose(self, chat: str | None) -> Sequence[Finding]:
        async with self._imap.opened(self._settings) as mailbox:
            first = max(0, await mailbox.last_uid() - MAILS_TO_DIAGNOSE)
            entries = [await mailbox.entry(uid) for uid in await mailbox.after(first)]
        mails = [reading.parse(entry.headers) for entry in entries if entry]
        authors = {author for mail in mails for author, _ in screening.verdicts(mail)[:1]}
        findings = [self._sender_finding(authors, any_mail=bool(mails))]
        if not mailbox.can_idle:
            findings.append(Finding("warning", "no IDLE: new mail waits up to heartbeat_s"))
        if "none" in (self._settings.imap.security, self._settings.smtp.security):
            findings.append(Finding("warning", "the password and mail travel in plain text"))
        return findings

    def _sender_finding(self, authors: set[str], *, any_mail: bool) -> Finding:
        wanted = self._settings.authserv_id.lower()
        if not self._settings.verify_senders:
            return Finding("warning", "verify_senders is off: any From address is believed")
        if wanted in authors:
            return Finding("ok", f"{wanted} reports on senders")
        if not any_mail:
            return Finding("warning", "send the bot a mail, so that authserv_id can be checked")
        return Finding(
            "problem",
            f"no recent mail has Authentication-Results from {wanted}, so all of it is ignored; "
            f"check authserv_id (seen: {ascii(sorted(authors))[1:-1][:200] or 'none'})",
        )

    async def aclose(self) -> None:
        """Each call closes its own connections."""
