"""The ntfy adapter. It does not edit, since every update may sound the phone again."""

from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from dataclasses import replace
from typing import Annotated

from pydantic import Field

from postgate.adapters.bodies import Body, raw
from postgate.adapters.platforms.ntfy.api import NAME, OURS, Api, Event
from postgate.adapters.platforms.ntfy.feed import Feed
from postgate.adapters.platforms.shared import calls, readback, sockets
from postgate.adapters.platforms.shared.calls import Failed, as_outcome
from postgate.adapters.platforms.shared.credentials import Credential
from postgate.adapters.platforms.shared.feeds import follow
from postgate.adapters.platforms.shared.plain import PLAIN
from postgate.adapters.platforms.shared.selfhosted import ServerAddress, segment
from postgate.domain.content import Content, TextLimit
from postgate.domain.errors import Misconfigured
from postgate.domain.inbound import FileRef
from postgate.domain.outcomes import Accepted, Looked, Outcome
from postgate.domain.platform import (
    Abilities,
    Destination,
    Finding,
    Identity,
    Inbox,
    Pace,
    Search,
    Upload,
)
from postgate.domain.policy import EVERYONE, ChannelSettings, Seconds

# The server takes 4,095. Pushes to phones hold 4,000 with their envelope, and are cut beyond it.
MAX_BYTES = 3_500

Topic = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,64}$")]

_WIDEST = replace(PLAIN, link=lambda label, address: f"{label} ({address})")


class NtfySettings(ChannelSettings):
    api_base: ServerAddress
    topics: Annotated[tuple[Topic, ...], Field(min_length=1, max_length=10)]
    token: Credential | None = None
    public: bool = False
    heartbeat_s: Seconds = 30


class Ntfy:
    Settings = NtfySettings
    abilities = Abilities(
        text=TextLimit(MAX_BYTES, lambda content: len(_WIDEST.render(content).encode())),
        account_pace=Pace(5, 25),
        max_file_bytes=15 * 2**20,
        receipts=True,
    )

    def __init__(self, settings: NtfySettings) -> None:
        self._settings = settings
        self._topics = ",".join(sorted(set(settings.topics)))
        token = settings.token
        bearer = {"authorization": f"Bearer {token.get_secret_value()}"} if token else {}
        self._api = Api(settings.api_base, bearer, token)
        self._unchecked = [] if settings.public else list(settings.topics)

    async def identify(self) -> Identity:
        with calls.for_operator(NAME):
            await self._api.get(f"/{self._topics}/auth", dict)
            while self._unchecked:
                if await self._api.may_publish(self._unchecked[-1], anonymously=True):
                    raise Misconfigured(
                        f"anybody can publish to the topic {self._unchecked[-1]}, and ntfy does "
                        "not say who did; restrict the topic, or set public to true"
                    )
                self._unchecked.pop()
        account = f"{self._api.address}/{self._topics}"
        return Identity(account, account)

    async def listen(self, inbox: Inbox) -> None:
        url, ping_s = f"{self._api.address}/{self._topics}/ws", self._settings.heartbeat_s
        async with (
            self._api.afresh() as api,
            sockets.connect(url, headers=api.credentials, ping_s=ping_s) as socket,
        ):
            await socket.receive(sockets.HANDSHAKE_TIMEOUT_S)  # "open", once it is subscribed

            async def receive() -> Event | None:
                return calls.parse(await socket.receive(), Event)

            with calls.for_operator(NAME):
                await follow(Feed(api, self._settings.topics), receive, inbox)

    async def create(self, to: Destination, content: Content, key: str) -> Outcome:
        text = PLAIN.render(content).encode()

        async def chunks() -> AsyncIterator[bytes]:
            yield text

        return await self._publish(to, Body("text/plain", len(text), chunks), key)

    async def create_file(self, to: Destination, upload: Upload, key: str) -> Outcome:
        # Labelled as Markdown, the file would change how its notification is shown.
        body = raw(upload)._replace(media_type="application/octet-stream")
        return await self._publish(to, body, key, filename=upload.file.name or "file")

    @as_outcome
    async def _publish(self, to: Destination, body: Body, key: str, **params: str) -> Outcome:
        await self._api.call(
            "POST",
            f"/{segment(to.chat)}/{OURS}{key}",
            Event,
            body=body,
            params=params,
            timeout_s=calls.UPLOAD_TIMEOUT_S if params else calls.CALL_TIMEOUT_S,
        )
        return Accepted(OURS + key)

    @as_outcome
    async def delete(self, to: Destination, message_id: str, key: str) -> Outcome:
        await self._api.call("DELETE", f"/{segment(to.chat)}/{segment(message_id)}", Event)
        return Accepted()

    async def find(self, search: Search) -> Looked:
        try:
            events = await self._api.cached(search.to.chat, "all")
        except Failed as failed:
            return readback.unseen(search, failed)
        if any(event.sequence_id == OURS + search.key for event in events):
            return Looked("done", (OURS + search.key,))
        # The cache may be off, or have expired, or have been lost with a restart.
        if any(event.time <= search.began_at for event in events):
            return Looked("done")
        return Looked("blind", detail="the topic's cache does not reach back to the send")

    def download(self, file: FileRef) -> AsyncGenerator[bytes, None]:
        return self._api.download(f"/file/{file.ref}")

    async def diagnose(self, chat: str | None) -> Sequence[Finding]:
        findings = []
        for topic in self._settings.topics:
            with calls.for_operator(NAME):
                writable = await self._api.may_publish(topic, anonymously=False)
            if not writable:
                findings.append(Finding("problem", f"the bot may not publish to {topic}"))
            elif not {topic, EVERYONE} & set(self._settings.allow):
                findings.append(Finding("warning", f"{topic} is not in allow, so it must pair"))
            else:
                findings.append(Finding("ok", f"the bot reads and writes {topic}"))
        if self._settings.public:
            findings.append(Finding("warning", "whoever knows a public topic can use the agent"))
        return findings

    async def aclose(self) -> None:
        await self._api.aclose()
