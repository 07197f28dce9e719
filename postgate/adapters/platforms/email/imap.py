"""A read-only view of the mailbox. IMAPClient blocks, so its calls run in threads."""

import logging
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any, NamedTuple

import anyio
from imapclient import IMAPClient, exceptions

from postgate.adapters.platforms.email.settings import EmailSettings
from postgate.adapters.platforms.shared.calls import redact
from postgate.adapters.platforms.shared.servers import connection_error, tls_context
from postgate.domain.errors import Misconfigured, Unreachable

# At DEBUG it would log whole mails.
logging.getLogger("imapclient").setLevel(logging.INFO)

MAX_HEADER_BYTES = 256 * 1024
_TEMPORARY = ("[UNAVAILABLE]", "[INUSE]", "[LIMIT]", "[SERVERBUG]")  # RFC 5530


class Entry(NamedTuple):
    uid: int
    arrived_at: float
    size: int
    headers: bytes


class Mailbox:
    validity: int  # when it changes, all uids are void
    can_idle: bool

    def __init__(self, settings: EmailSettings, client: Any) -> None:
        self._settings = settings
        self._client = client

    async def enter(self) -> None:
        settings, client = self._settings, self._client
        client.normalise_times = False
        if settings.imap.security == "starttls":
            context = tls_context(settings.ca_file)
            await self._call(client.starttls, context, refused="does not offer STARTTLS")
        password = settings.password.get_secret_value()
        await self._call(client.login, settings.login, password, refused="refused the login")
        refused = f"cannot open the folder {settings.folder}"
        folder = await self._call(client.select_folder, settings.folder, True, refused=refused)
        self.validity = folder[b"UIDVALIDITY"]
        self.can_idle = await self._call(client.has_capability, "IDLE")

    async def search(self, *criteria: object) -> list[int]:
        return sorted(await self._call(self._client.search, list(criteria)))

    async def after(self, uid: int) -> list[int]:
        await self._call(self._client.noop)  # a search sees only mail that has been announced
        # A range that begins past the end still holds the last mail.
        return [each for each in await self.search("UID", f"{uid + 1}:*") if each > uid]

    async def last_uid(self) -> int:
        return max(await self.search("UID", "*"), default=0)

    async def entry(self, uid: int) -> Entry | None:
        """None if the mail has been deleted."""
        wanted = ("INTERNALDATE", "RFC822.SIZE", f"BODY.PEEK[HEADER]<0.{MAX_HEADER_BYTES}>")
        found = await self._fetch(uid, *wanted)
        if not (headers := found.get(b"BODY[HEADER]<0>")):
            return None
        return Entry(uid, found[b"INTERNALDATE"].timestamp(), found[b"RFC822.SIZE"], headers)

    async def whole(self, uid: int) -> bytes | None:
        return (await self._fetch(uid, "BODY.PEEK[]")).get(b"BODY[]")

    @asynccontextmanager
    async def idling(self) -> AsyncIterator[socket.socket]:
        """The socket becomes readable when the folder changes."""
        await self._call(self._client.idle)
        yield self._client.socket()
        await self._call(self._client.idle_done)

    async def _fetch(self, uid: int, *items: str) -> dict[bytes, Any]:
        return dict((await self._call(self._client.fetch, [uid], items)).get(uid, {}))

    async def _call(self, call: Callable[..., Any], *arguments: object, refused: str = "") -> Any:
        return await _in_thread(self._settings, partial(call, *arguments), refused)


@asynccontextmanager
async def opened(settings: EmailSettings) -> AsyncIterator[Mailbox]:
    """Every failure is Misconfigured or Unreachable."""
    server = settings.imap
    connect = partial(
        IMAPClient,
        server.host,
        server.port,
        ssl=server.security == "tls",
        ssl_context=tls_context(settings.ca_file),
        timeout=settings.timeout_s,
    )
    client = await _in_thread(settings, connect)
    try:
        mailbox = Mailbox(settings, client)
        await mailbox.enter()
        yield mailbox
    finally:
        with suppress(OSError):  # first, to wake a thread that is still reading
            client.socket().shutdown(socket.SHUT_RDWR)
        with suppress(OSError):
            client.shutdown()


async def _in_thread(settings: EmailSettings, call: Callable[[], Any], refused: str = "") -> Any:
    try:
        return await anyio.to_thread.run_sync(call, abandon_on_cancel=True)
    except OSError as error:
        raise connection_error("the IMAP server", error) from None
    except exceptions.IMAPClientError as error:
        said = redact(str(error), settings.password)
        # `login` wraps a broken connection in the same error as a refusal.
        broken = any(
            isinstance(each, exceptions.IMAPClientAbortError) for each in (error, error.__context__)
        )
        if refused and not broken and not any(code in said for code in _TEMPORARY):
            raise Misconfigured(f"the IMAP server {refused}: {said}") from None
        raise Unreachable(f"the IMAP server is not available: {said}") from None
