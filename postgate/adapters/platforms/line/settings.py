"""What a LINE channel can be told."""

from pydantic import AnyHttpUrl

from postgate.adapters.platforms.shared.credentials import Credential
from postgate.domain.policy import ChannelSettings, Count

_API = AnyHttpUrl("https://api.line.me")


class LineSettings(ChannelSettings):
    token: Credential
    channel_secret: Credential
    api_base: AnyHttpUrl = _API
    max_messages: Count | None = 3  # each counts against the month's quota

    @property
    def content_base(self) -> str:
        """LINE serves files from another host. A stand-in for its API serves both."""
        base = "https://api-data.line.me" if self.api_base == _API else str(self.api_base)
        return base.rstrip("/")
