"""What a WeCom channel can be told."""

from pydantic import AnyHttpUrl, Field

from postgate.adapters.platforms.shared.credentials import Credential
from postgate.adapters.platforms.shared.selfhosted import ServerAddress
from postgate.domain.policy import ChannelSettings


class WeComSettings(ChannelSettings):
    bot_id: str = Field(min_length=1)
    secret: Credential
    api_base: ServerAddress = AnyHttpUrl("https://openws.work.weixin.qq.com")
