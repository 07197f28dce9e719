"""A registered connection. IRC acknowledges nothing, so each command is followed by a PING."""

import asyncio
import logging
import re
import secrets
import time
from base64 import b64encode
from collections.abc import Callable

import anyio
from ircstates.server import Server
from irctokens.line import Line, build, tokenise

from postgate.adapters.platforms.irc.settings import IRCSettings
from postgate.adapters.platforms.shared.calls import redact
from postgate.adapters.platforms.shared.servers import connection_error, tls_context
from postgate.domain.errors import Misconfigured, PostgateError, Unreachable

log = logging.getLogger(__name__)

SERVER = "the IRC server"
CAPABILITIES = ("account-tag", "batch", "message-tags", "sasl")
SASL_CHUNK = 400
SASL_DONE, SASL_FAILED = "903", ("902", "904", "905")
NICK_TAKEN = ("433", "436", "437")
NICK_INVALID, PASSWORD_WANTED, BANNED = "432", "464", "465"
END_OF_WELCOME = ("376", "422")
SPARE = re.compile(r"\|[0-9a-f]{3}$")
IDLE_HEARTBEATS = 5  # after which a connection that only sends is closed


class Unsent(Unreachable):
    """The connection was gone before the command was written."""


class Connection:
    """It registers under a spare nick, NICK|xxx. Only the replica that listens takes NICK."""

    def __init__(
        self, settings: IRCSettings, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        self.state = Server("irc")
        self.on_message: Callable[[Line], None] | None = None
        self.failure: PostgateError | None = None
        self.on_close: Callable[[], None] = lambda: None
        self._settings = settings
        self._reader, self._writer = reader, writer
        self._turn = anyio.Lock()
        self._replies: list[Line] | None = None
        self._token = ""
        self._answered = anyio.Event()
        self._used_at = time.monotonic()
        self._pump: asyncio.Task[None] | None = None

    @classmethod
    async def open(cls, settings: IRCSettings) -> "Connection":
        server, connection = settings.server, None
        context = tls_context(settings.ca_file) if server.security == "tls" else None
        port = server.port or (6697 if context else 6667)
        try:
            with anyio.fail_after(settings.timeout_s):
                streams = await asyncio.open_connection(server.host, port, ssl=context)
                connection = cls(settings, *streams)
                await connection._register()
            connection._pump = asyncio.create_task(connection._run())
        except OSError as error:
            raise connection_error(SERVER, error) from None
        finally:
            if connection and not connection._pump:
                await connection.aclose()
        return connection

    @property
    def is_open(self) -> bool:
        return self.failure is None

    async def ask(self, *commands: Line) -> list[Line]:
        """All that the server said until it had dealt with these commands."""
        async with self._turn:
            if self.failure:
                raise Unsent(str(self.failure))
            replies = self._replies = []
            self._token, self._answered = secrets.token_hex(4), anyio.Event()
            self._used_at = time.monotonic()
            self._write(*commands, build("PING", [self._token]))
            try:
                with anyio.move_on_after(self._settings.timeout_s):
                    await self._answered.wait()
            finally:
                if self._replies is not None:  # late replies would be taken for the next command's
                    self._fail(connection_error(SERVER, TimeoutError()))
            if self._replies is not None and self.failure:
                raise self.failure
            return replies

    async def aclose(self) -> None:
        self._fail(Unreachable("the IRC connection was closed"))
        if self._pump:
            self._pump.cancel()

    def _fail(self, error: PostgateError) -> None:
        self.failure = self.failure or error
        self._writer.transport.abort()
        self._answered.set()
        self.on_close()

    def _write(self, *lines: Line) -> None:
        self._writer.write("".join(f"{line.format()}\r\n" for line in lines).encode())

    async def _read(self) -> Line:
        while True:
            try:
                data = await self._reader.readuntil(b"\n")
            except (asyncio.IncompleteReadError, asyncio.LimitOverrunError):
                raise ConnectionError from None
            try:
                line = tokenise(data)
                self.state.parse_tokens(line)
            except (LookupError, ValueError):
                log.warning("an IRC line that cannot be read is skipped")
                continue
            if line.command == "ERROR":
                raise Unreachable(f"{SERVER} closed the connection: {self.said(line)}")
            if line.command != "PING":
                return line
            self._write(build("PONG", line.params))

    def said(self, line: Line) -> str:
        return redact(" ".join([line.command, *line.params[-1:]]), self._settings.password)

    async def _run(self) -> None:
        idle_s = IDLE_HEARTBEATS * self._settings.heartbeat_s + self._settings.timeout_s
        try:
            while time.monotonic() < self._used_at + idle_s:
                with anyio.move_on_after(idle_s):
                    self._route(await self._read())
        except OSError as error:
            self._fail(connection_error(SERVER, error))
        except PostgateError as error:
            self._fail(error)
        finally:
            self._fail(Unreachable("the IRC connection was closed"))

    def _route(self, line: Line) -> None:
        if line.command == "PRIVMSG":
            if self.on_message:
                self.on_message(line)
        elif line.command == "PONG" and line.params[-1:] == [self._token]:
            self._replies = None
            self._answered.set()
        elif self._replies is not None:
            self._replies.append(line)

    async def _register(self) -> None:
        user = build("USER", ["postgate", "0", "*", "postgate"])
        self._write(build("CAP", ["LS", "302"]), self._spare_nick(), user)
        logged_in = False
        while (line := await self._read()).command not in END_OF_WELCOME:
            logged_in |= line.command == SASL_DONE
            self._write(*self._answer(line))
        if self._settings.password and not logged_in:
            raise Unreachable(f"{SERVER} offers no SASL login; its services may be down")
        if not self._settings.guests and "account-tag" not in self.state.agreed_caps:
            raise Misconfigured(
                f"{SERVER} lacks account-tag, so it proves no sender; "
                "to trust nicknames, which anyone can take, set guests: true"
            )
        if mode := self.state.isupport.raw.get("BOT"):
            self._write(build("MODE", [self.state.nickname, f"+{mode}"]))

    def _answer(self, line: Line) -> list[Line]:
        password, done = self._settings.password, [build("CAP", ["END"])]
        match [line.command, *line.params]:
            case ["CAP", _, "LS", _]:
                wanted = [name for name in CAPABILITIES if name in self.state.available_caps]
                return [build("CAP", ["REQ", " ".join(wanted)])] if wanted else done
            case ["CAP", _, "ACK" | "NAK", _]:
                can_log_in = password and "sasl" in self.state.agreed_caps
                return [build("AUTHENTICATE", ["PLAIN"])] if can_log_in else done
            case ["AUTHENTICATE", "+"] if password:
                return _sasl_plain(self._settings.login, password.get_secret_value())
        if line.command in SASL_FAILED:
            raise Misconfigured(f"{SERVER} refused the account's login: {self.said(line)}")
        if line.command == NICK_INVALID:
            raise Misconfigured(f"{SERVER} refused the nick, which needs room for 4 more letters")
        if line.command in (PASSWORD_WANTED, BANNED):
            raise Misconfigured(f"{SERVER} refused the connection: {self.said(line)}")
        if line.command in NICK_TAKEN:
            return [self._spare_nick()]
        return done if line.command == SASL_DONE else []

    def _spare_nick(self) -> Line:
        return build("NICK", [f"{self._settings.nick}|{secrets.token_hex(2)[:3]}"])


def _sasl_plain(account: str, password: str) -> list[Line]:
    proof = b64encode(f"\0{account}\0{password}".encode()).decode()
    # A full last chunk is followed by an empty one, written as +.
    starts = range(0, len(proof) + 1, SASL_CHUNK)
    return [build("AUTHENTICATE", [proof[at : at + SASL_CHUNK] or "+"]) for at in starts]
