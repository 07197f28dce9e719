"""The SMS adapter. A status callback that returns its key, or Twilio's log, proves a send."""

from collections.abc import AsyncGenerator, Sequence

from msgspec import Struct

from postgate.adapters.platforms.shared import calls
from postgate.adapters.platforms.shared.downloads import Downloads
from postgate.adapters.platforms.shared.plain import PLAIN, utf16_measure
from postgate.adapters.platforms.sms import diagnosis
from postgate.adapters.platforms.sms.api import Api
from postgate.adapters.platforms.sms.catch_up import CatchUp
from postgate.adapters.platforms.sms.search import find
from postgate.adapters.platforms.sms.settings import PHONE_NUMBER, SMSSettings
from postgate.adapters.platforms.sms.webhook import Hook
from postgate.domain.content import Content, TextLimit
from postgate.domain.errors import Misconfigured
from postgate.domain.inbound import FileRef
from postgate.domain.outcomes import Accepted, Looked, Outcome, Refused
from postgate.domain.platform import (
    Abilities,
    Destination,
    Finding,
    Identity,
    Inbox,
    Search,
    Webhook,
    WebhookReply,
)

_MEDIA_HOSTS = ("*.twiliocdn.com", "s3-external-1.amazonaws.com")


class _Created(Struct):
    sid: str


class SMS:
    Settings = SMSSettings
    # There is no pace: Twilio queues what the carrier cannot take yet.
    abilities = Abilities(text=TextLimit(1600, utf16_measure(PLAIN)), receipts=True, quiet_s=30)

    def __init__(self, settings: SMSSettings) -> None:
        self._number = settings.number
        self._api = Api(settings)
        self._hook = Hook(settings)
        self._catch_up = CatchUp(self._api, settings)
        self._downloads = Downloads(settings.api_base, _MEDIA_HOSTS)

    async def identify(self) -> Identity:
        with calls.for_operator("Twilio"):
            account = await self._api.get("", diagnosis.Account)
        if account.status != "active":
            raise Misconfigured(f"the Twilio account is {account.status}")
        return Identity(self._number, self._number)

    async def listen(self, inbox: Inbox) -> None:
        with calls.for_operator("Twilio"):
            await self._catch_up.run(inbox)

    async def receive(self, request: Webhook, inbox: Inbox) -> WebhookReply:
        return await self._hook.receive(request, inbox)

    @calls.as_outcome
    async def create(self, to: Destination, content: Content, key: str) -> Outcome:
        # Twilio takes other spellings too, but its statuses would then name another chat.
        if not PHONE_NUMBER.fullmatch(to.chat):
            return Refused("an SMS chat is a phone number such as +15551234567")
        created = await self._api.post(
            "/Messages",
            _Created,
            From=self._number,
            To=to.chat,
            Body=PLAIN.render(content),
            StatusCallback=self._hook.status_callback(key),
        )
        return Accepted(created.sid)

    async def find(self, search: Search) -> Looked:
        return await find(self._api, self._number, search, PLAIN.render(search.content))

    def download(self, file: FileRef) -> AsyncGenerator[bytes, None]:
        url = f"{self._api.account_url}/Messages/{file.ref}"
        return self._downloads.stream(url, self._api.credentials)

    async def diagnose(self, chat: str | None) -> Sequence[Finding]:
        return await diagnosis.diagnose(self._api, self._number, self._hook.address)

    async def aclose(self) -> None:
        await self._api.aclose()
        await self._downloads.aclose()
