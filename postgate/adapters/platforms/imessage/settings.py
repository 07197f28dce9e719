"""What an iMessage channel can be told."""

from pydantic import Field, SecretStr

from postgate.adapters.platforms.shared.selfhosted import ServerAddress
from postgate.domain.policy import ChannelSettings, Seconds


class IMessageSettings(ChannelSettings):
    api_base: ServerAddress
    password: SecretStr = Field(min_length=1)
    name: str = Field("bot", pattern=r"^\w[\w-]*$")  # `@name` addresses it in a group
    poll_s: Seconds = 1.0
