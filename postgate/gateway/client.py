"""Sending from a program with an event loop. Concurrent calls share commits."""

import hashlib
import secrets
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from datetime import datetime, timedelta
from pathlib import PurePosixPath
from typing import NamedTuple, Self, get_args

import anyio

from postgate.domain.chat import GATEWAY
from postgate.domain.content import File
from postgate.domain.errors import Misconfigured, PostgateError, Unreachable
from postgate.domain.requests import MAX_FILES, BadRequest, Settled
from postgate.projections import verdict
from postgate.projections.verdict import Verdict
from postgate.store import requests, schema
from postgate.store.batcher import Batcher
from postgate.store.database import TIMEOUT_S, Database
from postgate.store.files import Files, TooLarge
from postgate.store.requests import Answer, Asked
from postgate.store.signal import Signal
from postgate.store.wakeups import REQUESTS, hint
from postgate.tasks import background

HINT_SPACING_S = 0.02
BUSY_RETRY_S = 0.1
FIRST_LOOK_S, LAST_LOOK_S = 0.01, 0.5


class NewFile(NamedTuple):
    name: str
    data: bytes | AsyncIterable[bytes]
    media_type: str = "application/octet-stream"


class Client:
    """With a `tenant`, a call sees only that tenant's channels and posts."""

    def __init__(
        self, database: Database, send_all: Callable[[list[Asked]], Awaitable[list[Answer]]]
    ) -> None:
        self._database = database
        self._batcher = Batcher(send_all)
        self._closed = False

    @classmethod
    @asynccontextmanager
    async def connect(cls, database_url: str) -> AsyncIterator[Self]:
        database = Database(lambda: database_url, connections=4)
        try:
            if await schema.current_revision(database) is None:
                raise Misconfigured("postgate has no tables in that database. Start a gateway.")
            async with cls.using(database) as client:
                yield client
        finally:
            await database.aclose()

    @classmethod
    @asynccontextmanager
    async def using(cls, database: Database) -> AsyncIterator[Self]:
        """Outside a gateway, whose attention it draws with hints."""
        sent = Signal()

        async def send_all(batch: list[Asked]) -> list[Answer]:
            answers = await requests.send_all(database, batch)
            sent.set()
            return answers

        async def send_hint() -> None:
            with anyio.CancelScope(shield=True), suppress(Unreachable):
                await hint(database, REQUESTS)

        async def send_hints() -> None:
            while True:
                await sent.wait()
                await send_hint()
                await anyio.sleep(HINT_SPACING_S)

        client = cls(database, send_all)
        async with background() as tasks:
            tasks.start_soon(client.run)
            tasks.start_soon(send_hints)
            yield client
            await send_hint()

    async def run(self) -> None:
        try:
            await self._batcher.run()
        finally:
            self._closed = True

    async def send(
        self,
        to: str,
        text: str = "",
        *,
        key: str | None = None,
        thread: str = "",
        at: datetime | timedelta | None = None,
        files: Sequence[NewFile] = (),
        tenant: str | None = None,
    ) -> str:
        """The post's id, once the request is committed. After Unreachable, it may have been."""
        asked = Asked(to, text, key, thread, at, tenant)
        answer = await (self._ask_with(files, asked) if files else self._ask(asked))
        return answer.id_or_error()

    async def revise(
        self,
        id: str,
        text: str,
        *,
        key: str | None = None,
        to: str | None = None,
        tenant: str | None = None,
    ) -> str:
        """Have a message that was sent show this text instead. `to`, if given, must be its own."""
        return (await self._ask(Asked(to, text, key, tenant=tenant, revises=id))).id_or_error()

    async def verdict(self, id: str, *, wait_s: float = 0, tenant: str | None = None) -> Verdict:
        """How a post stands once it is delivered, has ended, or `wait_s` is over."""
        deadline, pause_s = anyio.current_time() + wait_s, FIRST_LOOK_S
        while True:
            found = await verdict.delivered(self._database, tenant, id)
            if found.state in get_args(Settled) or (left_s := deadline - anyio.current_time()) <= 0:
                return found
            await anyio.sleep(min(pause_s, left_s))
            pause_s = min(1.5 * pause_s, LAST_LOOK_S)

    async def _ask(self, asked: Asked) -> Answer:
        if self._closed:
            raise PostgateError("The client is closed. Use it inside its `async with`.")
        answer = await self._batcher.ask(asked)
        tries = int(TIMEOUT_S / BUSY_RETRY_S)
        while answer.problem == "busy" and (tries := tries - 1):
            await anyio.sleep(BUSY_RETRY_S)
            # Apart from the others, whom it would hold up.
            [answer] = await requests.send_all(self._database, [asked])
        return answer

    async def _ask_with(self, files: Sequence[NewFile], asked: Asked) -> Answer:
        if len(files) > MAX_FILES:
            raise BadRequest(f"A post has at most {MAX_FILES} files.")
        max_mb = await requests.max_file_mb(self._database, asked.to or "")
        ids = [f"f_{secrets.token_hex(16)}" for _ in files]
        digest = hashlib.sha256()
        try:
            for id, new in zip(ids, files, strict=True):
                file = await self._store(id, new, max_mb * 2**20, digest.update)
                digest.update(repr((file.name, file.size)).encode())
                asked.files += (file,)
        except BaseException:
            await self._discard(ids)
            raise
        asked.files_digest = digest.hexdigest()
        answer = await self._ask(asked)
        if answer.problem or answer.repeated:
            await self._discard(ids)
        return answer

    async def _discard(self, file_ids: Sequence[str]) -> None:
        with anyio.CancelScope(shield=True), suppress(Unreachable):
            await requests.discard_files(self._database, file_ids)

    async def _store(
        self, id: str, new: NewFile, max_bytes: int, on_data: Callable[[bytes], None]
    ) -> File:
        async def pieces() -> AsyncIterator[bytes]:
            if isinstance(new.data, bytes):
                on_data(new.data)
                yield new.data
                return
            async for piece in new.data:
                on_data(piece)
                yield piece

        name = PurePosixPath(new.name).name
        if not 0 < len(name) <= 255 or len(new.media_type) > 255:
            raise BadRequest("A file needs a name. That and its type have at most 255 characters.")
        file = File(id, name, new.media_type, 0)
        try:
            return await Files(self._database).save(file, GATEWAY.id, 0, pieces(), max_bytes)
        except TooLarge as error:
            raise BadRequest(f"The file {name!r} cannot be sent: {error}.") from None
