"""One configured account on one platform."""

from postgate.domain.chat import ChatRef, chat_ref
from postgate.domain.means import Means
from postgate.domain.platform import Platform
from postgate.domain.policy import ChannelSettings
from postgate.outbox.breaker import Breaker

FAILURES_BEFORE_PROBING = 3


class Channel:
    def __init__(self, name: str, platform: Platform, settings: ChannelSettings) -> None:
        self.name = name
        self.platform = platform
        self.settings = settings
        self.means = Means.of(platform, settings)
        self.account = ""  # until the platform has said who we are
        self.listening = False  # in this process
        self.breaker = Breaker(f"Channel {name}", platform.identify, FAILURES_BEFORE_PROBING)

    @property
    def can_send(self) -> bool:
        connected = self.listening or not self.means.abilities.sends_while_listening
        return connected and not self.breaker.open

    async def identify(self) -> str:
        """Returns the account's name for people."""
        identity = await self.platform.identify()
        self.account = f"{self.settings.platform}:{identity.account or self.name}"
        self.means = Means.of(self.platform, self.settings)  # a server may have its own limits
        return identity.name

    def ref(self, chat: str) -> ChatRef:
        return chat_ref(self.account, chat, self.name, self.settings.tenant)
