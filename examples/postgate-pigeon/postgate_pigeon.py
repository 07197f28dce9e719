"""An adapter for Pigeon, a made-up chat service. test_pigeon.py holds its server."""

from typing import Any, TypeVar

from msgspec import Struct
from pydantic import HttpUrl, SecretStr

from postgate.adapters.http import Http
from postgate.adapters.platforms.shared import calls
from postgate.domain.content import Content, TextLimit
from postgate.domain.inbound import Message, Sender
from postgate.domain.outcomes import Accepted, Outcome
from postgate.domain.platform import Abilities, Destination, Identity, Inbox, Pace
from postgate.domain.policy import ChannelSettings, Seconds

T = TypeVar("T")


class PigeonSettings(ChannelSettings):
    api_base: HttpUrl
    token: SecretStr
    poll_timeout_s: Seconds = 25


class Named(Struct):
    id: str


class Note(Struct):
    id: str
    chat: str
    author: str
    text: str


class News(Struct):
    notes: list[Note]
    position: str


class Problem(Struct):
    error: str


class Pigeon:
    Settings = PigeonSettings

    abilities = Abilities(
        text=TextLimit(2000, lambda content: len(content.text.encode())),
        chat_paces=(Pace(1.0, burst=5),),
        key_window_s=3600,  # for this long, a repeated key returns the first note
    )

    def __init__(self, settings: PigeonSettings) -> None:
        self._settings = settings
        self._http = Http({"authorization": f"Bearer {settings.token.get_secret_value()}"})
        self._me = ""

    async def identify(self) -> Identity:
        with calls.for_operator("Pigeon"):
            self._me = (await self._call(Named, "GET", "me")).id
        return Identity(self._me, f"@{self._me}")

    async def listen(self, inbox: Inbox) -> None:
        wait_s = self._settings.poll_timeout_s
        while True:
            # Without a position, Pigeon answers at once with the present one.
            params = {"after": inbox.cursor or "", "wait": str(wait_s)}
            with calls.for_operator("Pigeon"):
                news = await self._call(News, "GET", "notes", params=params, timeout_s=2 * wait_s)
            messages = [
                Message(chat=note.chat, id=note.id, sender=Sender(note.author), text=note.text)
                for note in news.notes
                if note.author != self._me
            ]
            await inbox.store(messages, news.position)
            inbox.heard(3 * wait_s)

    @calls.as_outcome
    async def create(self, to: Destination, content: Content, key: str) -> Outcome:
        note = {"chat": to.chat, "text": content.text, "key": key}
        return Accepted((await self._call(Named, "POST", "notes", json=note)).id)

    @calls.as_outcome
    async def edit(self, to: Destination, message_id: str, content: Content, key: str) -> Outcome:
        await self._call(Named, "PUT", f"notes/{message_id}", json={"text": content.text})
        return Accepted()

    async def aclose(self) -> None:
        await self._http.aclose()

    async def _call(self, shape: type[T], method: str, path: str, **options: Any) -> T:
        url = f"{str(self._settings.api_base).rstrip('/')}/{path}"
        response, body = await calls.request(self._http, method, url, **options)
        if response.is_success and (result := calls.parse(body, shape)):
            return result
        problem = calls.parse(body, Problem)
        said = calls.redact(problem.error, self._settings.token) if problem else None
        raise calls.Failed(calls.classify(response, said), response.status_code)
