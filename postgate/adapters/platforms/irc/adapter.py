from collections.abc import Sequence

from postgate.adapters.platforms.irc import render
from postgate.adapters.platforms.irc.settings import IRCSettings
from postgate.adapters.platforms.shared.extras import require_extra
from postgate.domain.content import Content
from postgate.domain.outcomes import Outcome
from postgate.domain.platform import Abilities, Destination, Finding, Identity, Inbox, Pace


class IRC:
    Settings = IRCSettings
    # Servers delay or drop a client that sends more than about a line a second, without warning.
    # A message takes up to four: WHOIS, PRIVMSG and a PING after each.
    abilities = Abilities(text=render.LIMIT, account_pace=Pace(2, burst=3))

    def __init__(self, settings: IRCSettings) -> None:
        require_extra("irc", "ircstates")
        from postgate.adapters.platforms.irc.session import Session

        self._settings = settings
        self._session = Session(settings)

    async def identify(self) -> Identity:
        await (await self._session.connection.get()).ask()
        name = f"{self._settings.nick}@{self._settings.server.host}"
        return Identity(name.lower(), name)

    async def listen(self, inbox: Inbox) -> None:
        await self._session.listen(inbox)

    async def create(self, to: Destination, content: Content, key: str) -> Outcome:
        return await self._session.say(to, content, key)

    async def diagnose(self, chat: str | None) -> Sequence[Finding]:
        settings = self._settings
        connection = await self._session.connection.get()
        complaints = await self._session.join(connection, *settings.join)
        warnings = {
            "guests is on: anyone can take a guest's nickname": settings.guests,
            "without a password, anyone can take the bot's nickname": not settings.password,
            "everything travels in plain text": settings.server.security == "none",
        }
        return [
            Finding("ok", f"connected to {connection.state.isupport.network or 'the network'}"),
            *(Finding("problem", complaint) for complaint in complaints),
            *(Finding("warning", text) for text, applies in warnings.items() if applies),
        ]

    async def aclose(self) -> None:
        await self._session.connection.aclose()
