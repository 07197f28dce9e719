"""What a Discord channel can be told."""

import re

from pydantic import AnyHttpUrl, SecretStr, field_validator

from postgate.domain.policy import ChannelSettings


class DiscordSettings(ChannelSettings):
    token: SecretStr
    api_base: AnyHttpUrl = AnyHttpUrl("https://discord.com/api/v10")

    @field_validator("token")
    @classmethod
    def _is_a_bot_token(cls, token: SecretStr) -> SecretStr:
        if not re.fullmatch(r"[\w-]+\.[\w-]+\.[\w-]+", token.get_secret_value(), re.ASCII):
            raise ValueError(
                "a bot token is three parts joined by dots, from the Bot page of the Developer "
                'Portal, without "Bot " before it'
            )
        return token
