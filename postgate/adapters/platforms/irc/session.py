"""Hearing and saying things. A chat is a #channel, an account, or guest:NICK."""

import logging
import re
import secrets
from collections import deque

import anyio
from irctokens.line import Line, build

from postgate.adapters.platforms.irc import render
from postgate.adapters.platforms.irc.connection import SPARE, Connection, Unsent
from postgate.adapters.platforms.irc.settings import IRCSettings
from postgate.adapters.platforms.shared.lasting import Lasting
from postgate.adapters.platforms.shared.nicknames import addressing, without_highlights
from postgate.domain.content import Content
from postgate.domain.errors import PostgateError
from postgate.domain.inbound import Message, Sender
from postgate.domain.outcomes import Accepted, NotSent, Outcome, Refused, Throttled, Unknown
from postgate.domain.platform import Destination, Inbox

log = logging.getLogger(__name__)

GUEST = "guest:"  # no account can have a colon in its name
MAX_UNSTORED = 10_000
WHOIS_ACCOUNT, NO_SUCH_NICK, TOO_FAST = "330", "401", ("263", "439", "707")
TOO_FAST_WAIT_S = 60
_TARGET = re.compile(r"[^\s,:$*?@!\x00-\x1f]+")
_ERROR = re.compile(r"[45]\d\d|263|707|716|FAIL")
_FORMATTING = re.compile(r"\x03(?:\d\d?(?:,\d\d?)?)?|\x04(?:[0-9A-Fa-f]{6})?|[\x00-\x08\x0b-\x1f]")


class Session:
    def __init__(self, settings: IRCSettings) -> None:
        self._settings = settings
        self.connection = Lasting(lambda: Connection.open(settings))
        # Nothing is delivered twice, so what could not be stored waits here for the next `listen`.
        self._unstored: deque[Message] = deque()
        self._stirred = anyio.Event()
        self._complaints: list[str] = []

    async def listen(self, inbox: Inbox) -> None:
        settings = self._settings
        connection = await self.connection.get()
        connection.on_message = lambda line: self._hear(connection, line)
        connection.on_close = lambda: self._stirred.set()
        try:
            while True:
                await self._take_our_place(connection)
                inbox.heard(settings.heartbeat_s + 2 * settings.timeout_s)
                next_beat = anyio.current_time() + settings.heartbeat_s
                while connection.is_open and anyio.current_time() < next_beat:
                    self._stirred = anyio.Event()
                    await self._store(inbox)
                    with anyio.CancelScope(deadline=next_beat):
                        await self._stirred.wait()
                await self._store(inbox)
        finally:
            await connection.aclose()  # frees the nick for the next listener

    async def _store(self, inbox: Inbox) -> None:
        if batch := list(self._unstored):
            await inbox.store(batch)
            for _ in batch:
                self._unstored.popleft()

    async def _take_our_place(self, connection: Connection) -> None:
        """Also the heartbeat. A dead connection may hold the nick until the server notices."""
        nick = self._settings.nick
        complaints = await self.join(connection, *self._settings.join)
        if not connection.state.is_me(nick):
            replies = await connection.ask(build("NICK", [nick]))
            complaints += [f"cannot use {nick}: {connection.said(e)}" for e in _errors(replies)]
        if complaints != self._complaints:
            self._complaints = complaints
            for complaint in complaints:
                log.warning("IRC: %s", complaint)

    async def join(self, connection: Connection, *channels: str) -> list[str]:
        """Why some of them could not be joined."""
        missing = [name for name in channels if not connection.state.has_channel(name)]
        errors = _errors(await connection.ask(*(build("JOIN", [name]) for name in missing)))
        return [f"cannot join {''.join(e.params[1:2])}: {connection.said(e)}" for e in errors]

    def _hear(self, connection: Connection, line: Line) -> None:
        if message := self._message(connection, line):
            if len(self._unstored) < MAX_UNSTORED:
                self._unstored.append(message)
            else:
                log.error("an IRC message is lost: too many are waiting for the database")
            self._stirred.set()

    def _message(self, connection: Connection, line: Line) -> Message | None:
        state, tags = connection.state, line.tags or {}
        # A batch is history that the server plays back on joining.
        if len(line.params) != 2 or "!" not in (line.source or "") or "batch" in tags:
            return None
        nick, (target, text) = line.hostmask.nickname, line.params
        account = state.casefold(tags.get("account", ""))

        def is_ours(name: str) -> bool:
            return bool(state.casefold_equals(SPARE.sub("", name), self._settings.nick))

        if text.startswith("\x01ACTION "):
            text = f"{nick} {text.removeprefix(chr(1) + 'ACTION ')}"
        if text.startswith("\x01") or is_ours(nick) or not (account or self._settings.guests):
            return None
        text, addressed = addressing(_FORMATTING.sub("", text), is_ours)
        sender = Sender(account or GUEST + state.casefold(nick), nick, is_bot="bot" in tags)
        direct = state.is_me(target)
        if not text.strip() or not (direct or state.has_channel(target)):
            return None
        return Message(
            chat=sender.id if direct else state.casefold(target),
            id=tags.get("msgid") or secrets.token_hex(12),
            sender=sender,
            text=text,
            direct=direct,
            addressed=direct or addressed,
            context=nick if direct else "",
        )

    async def say(self, to: Destination, content: Content, key: str) -> Outcome:
        target = to.context or to.chat.removeprefix(GUEST)
        if not _TARGET.fullmatch(target) or len(target.encode()) > render.MAX_TARGET_BYTES:
            return Refused("the chat is not a channel, an account or guest:NICK")
        try:
            connection = await self.connection.get()
            if obstacle := await self._obstacle(connection, to.chat, target):
                return obstacle
        except PostgateError as error:
            return NotSent(str(error))
        text, state = render.line_of(content), connection.state
        if channel := state.get_channel(target):
            spare = render.room_for(target) - len(text.encode())
            text = without_highlights(text, lambda n: state.casefold(n) in channel.users, spare)
        try:
            replies = await connection.ask(build("PRIVMSG", [target, text]))
        except PostgateError as error:
            return (NotSent if isinstance(error, Unsent) else Unknown)(str(error))
        for refusal in _errors(replies):
            if refusal.command in TOO_FAST:
                return Throttled(TOO_FAST_WAIT_S)
            failure = NotSent if refusal.command == NO_SUCH_NICK else Refused
            return failure(connection.said(refusal))
        return Accepted(key)

    async def _obstacle(self, connection: Connection, chat: str, target: str) -> Outcome | None:
        state = connection.state
        if state.is_channel(target):
            if state.has_channel(target):
                return None
            if state.casefold(target) not in map(state.casefold, self._settings.join):
                return Refused("the channel is not listed in join")
            complaints = await self.join(connection, target)
            return NotSent(complaints[0]) if complaints else None
        if chat.startswith(GUEST):
            return None
        # The nick may have passed to somebody else since the question was asked.
        whois = await connection.ask(build("WHOIS", [target]))
        accounts = [line.params[2:3] for line in whois if line.command == WHOIS_ACCOUNT]
        if any(state.casefold_equals("".join(account), chat) for account in accounts):
            return None
        return NotSent(f"{target} is not online and logged in as {chat}")


def _errors(replies: list[Line]) -> list[Line]:
    return [line for line in replies if _ERROR.fullmatch(line.command)]
