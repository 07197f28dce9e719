"""The Teams platform."""

from collections.abc import AsyncGenerator, Sequence
from typing import Annotated, ClassVar

from msgspec import Meta, Struct

from postgate.adapters.http import Http
from postgate.adapters.platforms.shared.calls import Failed, as_outcome, for_operator, parse
from postgate.adapters.platforms.shared.jwts import NO_KEYS, Proof, Verifier
from postgate.adapters.platforms.shared.webhooks import FORGED, MALFORMED, wait_for_webhooks
from postgate.adapters.platforms.teams import activities, render
from postgate.adapters.platforms.teams.activities import Activity, Envelope
from postgate.adapters.platforms.teams.connector import Connector
from postgate.adapters.platforms.teams.files import Files
from postgate.adapters.platforms.teams.settings import TeamsSettings
from postgate.domain.content import Content
from postgate.domain.errors import Unreachable
from postgate.domain.inbound import FileRef
from postgate.domain.outcomes import Accepted, Outcome, Refused
from postgate.domain.platform import (
    Abilities,
    Destination,
    Finding,
    Identity,
    Inbox,
    Pace,
    Upload,
    Webhook,
    WebhookReply,
)
from postgate.domain.policy import ChannelSettings

# Within 7 calls in a second, 8 in two, 60 in thirty and 1,800 in an hour.
_PACES = (Pace(0.6, burst=4), Pace(2.2, burst=150))


class _Sent(Struct):
    id: Annotated[str, Meta(min_length=1)]


class Teams:
    """Answers grow by updates. Teams's own streams end after two minutes, and skip groups."""

    Settings: ClassVar[type[ChannelSettings]] = TeamsSettings

    abilities = Abilities(
        text=render.LIMIT,
        chat_paces=_PACES,
        group_paces=_PACES,
        account_pace=Pace(0.025, burst=10),
        max_file_bytes=render.MAX_PICTURE_BYTES,
        preview_interval_s=2.5,
        typing_lasts_s=3.0,
        choices="buttons",
    )

    def __init__(self, settings: TeamsSettings) -> None:
        self._app_id = str(settings.app_id)
        self._own_scheme = settings.api_base.scheme
        self._http = Http()
        self._connector = Connector(self._http, settings)
        self._files = Files(self._connector, settings)
        self._verifier = Verifier(
            self._http, str(settings.keys_url), [settings.issuer], self._app_id
        )

    async def identify(self) -> Identity:
        with for_operator("Microsoft Entra"):
            await self._connector.issue()
        return Identity(self._app_id, f"bot {self._app_id}")

    async def listen(self, inbox: Inbox) -> None:
        await wait_for_webhooks(inbox)

    async def receive(self, request: Webhook, inbox: Inbox) -> WebhookReply:
        try:
            proof = await self._verifier.verify(request)
        except Unreachable:
            return NO_KEYS
        if proof is None:
            return FORGED
        if (envelope := parse(request.body, Envelope)) is None:
            return MALFORMED
        if not (service_url := self._proved_service_url(envelope, proof)):
            return WebhookReply(403, b"the token is not for Teams at this service URL")
        if envelope.type == "message":
            if (activity := parse(request.body, Activity)) is None:
                return MALFORMED
            await inbox.store(activities.read(activity, service_url, self._files))
        return WebhookReply(200)

    def _proved_service_url(self, envelope: Envelope, proof: Proof) -> str | None:
        """The bot's token will go there. On other channels, such as Web Chat, anyone is anyone."""
        url = envelope.service_url.rstrip("/")
        signed = str(proof.claims.get("serviceurl", "")).rstrip("/")
        endorsed = proof.key.get("endorsements", ())
        is_teams = envelope.channel_id == "msteams" and "msteams" in endorsed
        is_private = url.startswith(("https://", f"{self._own_scheme}://"))
        return url if url == signed and is_teams and is_private else None

    @as_outcome
    async def create(self, to: Destination, content: Content, key: str) -> Outcome:
        return await self._post(to, render.message(content))

    @as_outcome
    async def create_file(self, to: Destination, upload: Upload, key: str) -> Outcome:
        file = upload.file
        if file.media_type not in render.PICTURE_TYPES:
            return Refused("a Teams bot can send only PNG, JPEG and GIF pictures by itself")
        data = b"".join([chunk async for chunk in upload.chunks()])
        return await self._post(to, render.picture(file.name, file.media_type, data))

    async def _post(self, to: Destination, activity: object) -> Accepted:
        url = self._connector.activities(to)
        return Accepted((await self._connector.call("POST", url, _Sent, json=activity)).id)

    @as_outcome
    async def edit(self, to: Destination, message_id: str, content: Content, key: str) -> Outcome:
        activity = render.message(content) | {"id": message_id}
        await self._connector.send("PUT", self._connector.activities(to, message_id), json=activity)
        return Accepted()

    @as_outcome
    async def delete(self, to: Destination, message_id: str, key: str) -> Outcome:
        await self._connector.send("DELETE", self._connector.activities(to, message_id))
        return Accepted()

    @as_outcome
    async def typing(self, to: Destination) -> Outcome:
        await self._connector.send("POST", self._connector.activities(to), json={"type": "typing"})
        return Accepted()

    def download(self, file: FileRef) -> AsyncGenerator[bytes, None]:
        return self._files.download(file)

    async def diagnose(self, chat: str | None) -> Sequence[Finding]:
        await self.identify()
        return [await self._verifier.diagnose(), *([await self._reaches(chat)] if chat else [])]

    async def _reaches(self, chat: str) -> Finding:
        url = f"{self._connector.conversation(Destination(chat))}/pagedmembers"
        try:
            await self._connector.send("GET", url)
        except Failed as failed:
            advice = "check tenant_id" if failed.status == 401 else "is the app installed there?"
            return Finding("problem", f"the bot cannot reach {chat} ({advice}): {failed}")
        return Finding("ok", f"the bot is a member of {chat}")

    async def aclose(self) -> None:
        await self._http.aclose()
        await self._files.aclose()
