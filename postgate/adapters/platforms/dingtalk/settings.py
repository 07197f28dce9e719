"""What a DingTalk channel can be told."""

from typing import Annotated

from pydantic import AnyHttpUrl, Field, SecretStr

from postgate.domain.policy import ChannelSettings

Name = Annotated[str, Field(min_length=1)]

HOSTED_API = AnyHttpUrl("https://api.dingtalk.com")
HOSTED_OLD_API = AnyHttpUrl("https://oapi.dingtalk.com")


class DingTalkSettings(ChannelSettings):
    client_id: Name
    client_secret: Annotated[SecretStr, Field(min_length=1)]
    robot_code: Name | None = None
    card_template: Name | None = None
    api_base: AnyHttpUrl = HOSTED_API
    download_hosts: tuple[Name, ...] = ()

    @property
    def robot(self) -> str:
        return self.robot_code or self.client_id

    @property
    def old_api_base(self) -> AnyHttpUrl:
        """Where uploads and session webhooks go. Another `api_base` stands for both hosts."""
        return HOSTED_OLD_API if self.api_base == HOSTED_API else self.api_base
