"""Following the mailbox. No flag is read or set, so people and other programs may share it."""

import logging
import time
from collections import Counter
from datetime import UTC, datetime
from typing import NamedTuple

import anyio
import msgspec

from postgate.adapters.platforms.email import imap, reading, screening
from postgate.adapters.platforms.email.settings import EmailSettings
from postgate.domain.inbound import Inbound, Message
from postgate.domain.platform import Inbox

log = logging.getLogger(__name__)

MAX_MAIL_BYTES = 50 * 1024 * 1024
DAY_S = 24 * 3600


class Position(NamedTuple):
    validity: int
    uid: int
    arrived_at: float

    def encode(self) -> str:
        return msgspec.json.encode(self).decode()


class Listener:
    def __init__(self, settings: EmailSettings) -> None:
        self._settings = settings
        self._hour = 0.0
        self._this_hour: Counter[str] = Counter()

    async def run(self, inbox: Inbox) -> None:
        settings = self._settings
        async with imap.opened(settings) as mailbox:
            position = await self._resume(mailbox, inbox)
            while not mailbox.can_idle:
                position = await self._read_on(mailbox, inbox, position)
                await anyio.sleep(settings.heartbeat_s)
            # One connection idles while the other reads, so no mail falls between the two.
            async with imap.opened(settings) as watcher:
                while True:
                    async with watcher.idling() as socket:
                        position = await self._read_on(mailbox, inbox, position)
                        with anyio.move_on_after(settings.heartbeat_s):
                            await anyio.wait_readable(socket)

    async def _resume(self, mailbox: imap.Mailbox, inbox: Inbox) -> Position:
        old = msgspec.json.decode(inbox.cursor, type=Position) if inbox.cursor else None
        if old and old.validity == mailbox.validity:
            return old
        since = old.arrived_at if old else time.time() // 1
        position = Position(mailbox.validity, await mailbox.last_uid(), since)
        if old:
            # The folder was rebuilt. What is read twice is recognised by its Message-ID.
            day = datetime.fromtimestamp(since - DAY_S, UTC).date()
            for uid in await mailbox.search("SINCE", day):
                if (entry := await mailbox.entry(uid)) and entry.arrived_at >= since:
                    await inbox.store(await self._items(mailbox, entry))
        await inbox.store([], position.encode())
        return position

    async def _read_on(self, mailbox: imap.Mailbox, inbox: Inbox, position: Position) -> Position:
        patience_s = self._settings.heartbeat_s + 2 * self._settings.timeout_s
        for uid in await mailbox.after(position.uid):
            if entry := await mailbox.entry(uid):
                position = Position(mailbox.validity, uid, entry.arrived_at)
                await inbox.store(await self._items(mailbox, entry), position.encode())
            inbox.heard(patience_s)
        inbox.heard(patience_s)
        return position

    async def _items(self, mailbox: imap.Mailbox, entry: imap.Entry) -> list[Inbound]:
        place = f"{mailbox.validity}.{entry.uid}"
        wanted, known = await anyio.to_thread.run_sync(self._screen, entry, place)
        if known and self._is_flooding(known.chat, entry.arrived_at):
            log.warning("mail %s is ignored: its sender is past max_mails_per_hour", place)
            return []
        if known and entry.size > MAX_MAIL_BYTES:
            return [msgspec.structs.replace(known, unreadable="Your mail is too large to read.")]
        data = await mailbox.whole(entry.uid) if wanted and entry.size <= MAX_MAIL_BYTES else None
        item = await anyio.to_thread.run_sync(_read, data, place, known) if data else None
        return [item] if item else []

    def _screen(self, entry: imap.Entry, place: str) -> tuple[bool, Message | None]:
        """Whether the body is worth fetching, and the headers' Message unless it is a report."""
        try:
            headers = reading.parse(entry.headers)
            if reading.is_report(headers):
                return True, None
            objection = screening.objection(headers, self._settings)
            if len(entry.headers) >= imap.MAX_HEADER_BYTES:
                objection = "its headers are too long"
            if not objection:
                return True, reading.envelope(headers, place, "I could not read your mail.")
        except Exception:  # the email package fails in many ways on malformed mail
            objection = "its headers are malformed"
        log.warning("mail %s is ignored: %s", place, objection)
        return False, None

    def _is_flooding(self, sender: str, arrived_at: float) -> bool:
        if abs(arrived_at - self._hour) >= 3600:
            self._hour, self._this_hour = arrived_at, Counter()
        self._this_hour[sender] += 1
        return self._this_hour[sender] > self._settings.max_mails_per_hour


def _read(data: bytes, place: str, known: Message | None) -> Inbound | None:
    try:
        mail = reading.parse(data)
        return reading.message(mail, place) if known else reading.bounce(mail)
    except Exception as error:
        log.warning("mail %s cannot be read: %s", place, type(error).__name__)
        return known
