"""Delivery callbacks as a platform: a message is a signed POST of its text.

So they get the outbox's retries, order and audit.
"""

import math
from collections.abc import AsyncIterator
from typing import ClassVar

import anyio
from pydantic import AnyHttpUrl, SecretStr

from postgate.adapters import standard_webhooks
from postgate.adapters.bodies import Body
from postgate.adapters.http import Http
from postgate.adapters.platforms.shared import calls
from postgate.domain.content import Content, TextLimit
from postgate.domain.ids import post_of_key
from postgate.domain.outcomes import Accepted, NotSent, Outcome, Refused, Throttled
from postgate.domain.platform import Abilities, Destination, Identity, Inbox
from postgate.domain.policy import ChannelSettings

TIMEOUT_S = 15.0


class ReceiverSettings(ChannelSettings):
    platform: str = "callback"
    url: AnyHttpUrl
    secret: SecretStr


class Receiver:
    Settings: ClassVar[type[ChannelSettings]] = ReceiverSettings
    # The receiver knows a repeat by its webhook-id, however late it comes.
    abilities = Abilities(
        text=TextLimit(2**31, lambda content: len(content.text)), key_window_s=math.inf, quiet_s=0.0
    )

    def __init__(self, settings: ReceiverSettings) -> None:
        self._settings = settings
        self._http = Http()

    async def identify(self) -> Identity:
        return Identity("", f"callbacks to {self._settings.url.host}")

    async def listen(self, inbox: Inbox) -> None:
        inbox.heard(math.inf)
        await anyio.sleep_forever()

    @calls.as_outcome
    async def create(self, to: Destination, content: Content, key: str) -> Outcome:
        id, data = post_of_key(key), content.text.encode()

        async def chunks() -> AsyncIterator[bytes]:
            yield data

        response, _ = await calls.request(
            self._http,
            "POST",
            str(self._settings.url),
            timeout_s=TIMEOUT_S,
            body=Body("application/json", len(data), chunks),
            headers=standard_webhooks.sign([self._settings.secret], id, data),
        )
        if response.is_success:
            return Accepted(id)
        if response.status_code == 410:
            return Refused("HTTP 410: the receiver wants no more")
        if response.status_code == 429 and (wait_s := calls.retry_after(response)):
            return Throttled(wait_s, "account")
        return NotSent(f"HTTP {response.status_code}")

    async def aclose(self) -> None:
        await self._http.aclose()
