"""Connections. They hold no session state, so a transaction pooler can sit in between."""

import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import Any, NoReturn, TypeVar

import anyio
import msgspec
import psycopg
from sqlalchemy import Executable, exc, text
from sqlalchemy.ext.asyncio import AsyncConnection, create_async_engine

from postgate.domain.errors import Misconfigured, PostgateError, Unreachable
from postgate.store.clock import Clock
from postgate.store.codec import encode

log = logging.getLogger(__name__)
T = TypeVar("T")

TIMEOUT_S = 10.0  # a connection can go silent without closing
RETRY_S = 0.25
HELD_CONNECTIONS = 2
CONNECT_OPTIONS = {"connect_timeout": 5, "application_name": "postgate", "client_encoding": "utf8"}

_CALL = "SELECT json_build_object('result', postgate.{}(%s::jsonb), 'now', postgate.clock())::text"
_FAULTS = (psycopg.Error, exc.DBAPIError, exc.TimeoutError, TimeoutError)


class _Timed(msgspec.Struct):
    now: float
    result: msgspec.Raw


def describe(error: BaseException) -> str:
    """The driver's first line names the cause. The rest may quote a statement's parameters."""
    lines = str(_cause(error)).splitlines() or [type(error).__name__]
    return " ".join(lines[0].removeprefix("connection failed: ").split())


def blames_the_data(error: Exception, *, writing: bool) -> bool:
    """Whether a value was refused, as it always will be: it is invalid, or past a limit."""
    cause = _cause(error)
    if not isinstance(cause, psycopg.Error):  # it failed on this side, or lacks a privilege
        return writing and not isinstance(error, Misconfigured)
    refused = (psycopg.DataError, psycopg.errors.CheckViolation)
    return isinstance(cause, refused) or _is_past_a_limit(cause)


class Database:
    def __init__(self, locate: Callable[[], str], *, connections: int = 12) -> None:
        """`locate` gives the URL for each new connection. It may block to start a server."""
        self.locate = locate
        self.clock = Clock()
        self._down_since: float | None = None
        self._held: list[AsyncConnection] = []
        self._most_held = min(HELD_CONNECTIONS, connections // 4)
        self._engine = create_async_engine(
            "postgresql+psycopg://",
            async_creator=self.connect,
            isolation_level="AUTOCOMMIT",
            pool_size=connections,
            max_overflow=0,
            pool_use_lifo=True,
            pool_reset_on_return=None,
            hide_parameters=True,
            use_native_hstore=False,
        )

    async def connect(self) -> psycopg.AsyncConnection[Any]:
        try:
            url = await anyio.to_thread.run_sync(self.locate, abandon_on_cancel=True)
        except PostgateError as error:
            raise Unreachable(str(error)) from None
        options: dict[str, Any] = {**CONNECT_OPTIONS, **psycopg.conninfo.conninfo_to_dict(url)}
        conninfo = psycopg.conninfo.make_conninfo("", **options)
        return await psycopg.AsyncConnection.connect(
            conninfo, autocommit=True, prepare_threshold=None
        )

    @asynccontextmanager
    async def connection(
        self, timeout_s: float | None = TIMEOUT_S
    ) -> AsyncIterator[AsyncConnection]:
        """Each statement commits by itself. After Unreachable, the last one may have."""
        try:
            with anyio.fail_after(timeout_s):
                async with self._engine.connect() as connection:
                    yield connection
        except _FAULTS as error:
            await self._raise_for(error)

    @asynccontextmanager
    async def transaction(self, timeout_s: float | None = None) -> AsyncIterator[AsyncConnection]:
        """For maintenance. If this process freezes, the server gives its locks back."""
        async with self.connection(timeout_s) as connection:
            await connection.execution_options(isolation_level="READ COMMITTED")
            async with connection.begin():
                await connection.execute(
                    text("SET LOCAL idle_in_transaction_session_timeout='30s'")
                )
                yield connection

    async def rows(
        self, statement: Executable, parameters: Mapping[str, Any] | None = None
    ) -> Sequence[Any]:
        async with self.connection(TIMEOUT_S) as connection:
            result = await connection.execute(statement, parameters)
            return result.all() if result.returns_rows else ()

    async def call(
        self, function: str, argument: object, returns: type[T], timeout_s: float = 0.0
    ) -> T:
        """Call one of the schema's functions: JSON in, JSON out, one round trip, one commit."""
        given, asked_at = encode(argument), time.monotonic()
        reply = await self.value(_CALL.format(function), given, timeout_s)
        timed = msgspec.json.decode(reply, type=_Timed)
        self.clock.observe(timed.now, asked_at)
        return msgspec.json.decode(timed.result, type=returns)

    async def value(self, statement: str, parameter: str, timeout_s: float = 0.0) -> Any:
        """For the hot path. It goes to the driver, since SQLAlchemy would double its cost."""
        try:
            with anyio.fail_after(timeout_s or TIMEOUT_S):
                async with self._drivers_connection() as connection:
                    [(value,)] = await (await connection.execute(statement, [parameter])).fetchall()
        except _FAULTS as error:
            await self._raise_for(error)
        return value

    async def insist(self, action: Callable[[], Awaitable[T]]) -> T:
        """Repeat an action that is safe to repeat, for as long as the database is away."""
        while True:
            try:
                result = await action()
            except Unreachable as error:
                self.note_outage(error)
                await anyio.sleep(RETRY_S)
            else:
                self.note_recovery()
                return result

    def note_outage(self, error: Unreachable) -> None:
        if self._down_since is None:
            self._down_since = time.monotonic()
            log.warning("%s. Trying again until it is back.", error)

    def note_recovery(self) -> None:
        if self._down_since is not None:
            log.info("The database is back after %.1f s.", time.monotonic() - self._down_since)
            self._down_since = None

    async def aclose(self) -> None:
        with anyio.move_on_after(2, shield=True):
            await self._disconnect()

    @asynccontextmanager
    async def _drivers_connection(self) -> AsyncIterator[psycopg.AsyncConnection[Any]]:
        """A few are kept out of the pool between calls."""
        pool = self._engine.pool  # which is replaced by an outage, and by closing
        held = self._held.pop() if self._held else await self._engine.connect()
        assert held.sync_connection
        driver: Any = held.sync_connection.connection.driver_connection
        try:
            yield driver
        finally:
            sound = driver.pgconn.transaction_status == psycopg.pq.TransactionStatus.IDLE
            if sound and len(self._held) < self._most_held and pool is self._engine.pool:
                self._held.append(held)
            else:
                await _give_back(held, broken=not sound)

    async def _raise_for(self, error: Exception) -> NoReturn:
        if isinstance(_cause(error), psycopg.errors.InsufficientPrivilege):
            raise Misconfigured(
                f"The database's user lacks a privilege: {describe(error)}"
            ) from None
        if not _is_outage(error):
            raise error
        await self._disconnect()  # the other connections are likely as dead
        cause = "it did not answer" if isinstance(error, TimeoutError) else describe(error)
        raise Unreachable(f"Cannot use the database: {cause}") from None

    async def _disconnect(self) -> None:
        while self._held:
            await _give_back(self._held.pop())
        await self._engine.dispose()


async def _give_back(connection: AsyncConnection, *, broken: bool = False) -> None:
    with anyio.CancelScope(shield=True):
        if broken:
            await connection.invalidate()
        await connection.close()


def _cause(error: BaseException) -> BaseException:
    return getattr(error, "orig", None) or error


def _is_past_a_limit(cause: BaseException) -> bool:
    return (getattr(cause, "sqlstate", None) or "").startswith("54")


def _is_outage(error: Exception) -> bool:
    cause = _cause(error)
    if _is_past_a_limit(cause):  # no amount of waiting mends that
        return False
    passing = (
        psycopg.OperationalError,
        psycopg.InterfaceError,
        psycopg.errors.ReadOnlySqlTransaction,
    )
    return isinstance(cause, passing) or not isinstance(cause, psycopg.Error)
