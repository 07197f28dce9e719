"""What a QQ channel can be told."""

from pydantic import AnyHttpUrl, Field

from postgate.adapters.platforms.shared.credentials import Credential
from postgate.adapters.platforms.shared.selfhosted import ServerAddress
from postgate.domain.policy import ChannelSettings


class QQSettings(ChannelSettings):
    app_id: str = Field(pattern=r"^[0-9]+$")
    secret: Credential
    api_base: ServerAddress = AnyHttpUrl("https://api.sgroup.qq.com")

    @property
    def token_url(self) -> str:
        """QQ issues tokens on a host of its own, for its sandbox too."""
        official = (self.api_base.host or "").endswith(".qq.com")
        base = "https://bots.qq.com" if official else str(self.api_base).rstrip("/")
        return f"{base}/app/getAppAccessToken"
