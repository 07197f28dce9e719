"""What a Slack channel can be told."""

import re
from pathlib import Path
from typing import Self

from pydantic import AnyHttpUrl, SecretStr, field_validator, model_validator

from postgate.domain.policy import ChannelSettings, Seconds

BOT_TOKEN = re.compile(r"(xoxe\.)?xoxb-[\w-]+", re.ASCII)
_APP_TOKEN = re.compile(r"xapp-[\w-]+", re.ASCII)


class SlackSettings(ChannelSettings):
    token: SecretStr | None = None
    token_file: Path | None = None
    app_token: SecretStr | None = None
    signing_secret: SecretStr | None = None
    api_base: AnyHttpUrl = AnyHttpUrl("https://slack.com")
    threads: bool = True
    ping_s: Seconds = 10

    @field_validator("token")
    @classmethod
    def _is_a_bot_token(cls, token: SecretStr | None) -> SecretStr | None:
        if token is not None and not BOT_TOKEN.fullmatch(token.get_secret_value()):
            raise ValueError("the Bot User OAuth Token begins with xoxb-")
        return token

    @field_validator("app_token")
    @classmethod
    def _is_an_app_token(cls, token: SecretStr | None) -> SecretStr | None:
        if token is not None and not _APP_TOKEN.fullmatch(token.get_secret_value()):
            raise ValueError("an app-level token begins with xapp-")
        return token

    @model_validator(mode="after")
    def _has_one_way_in_and_out(self) -> Self:
        if bool(self.token) == bool(self.token_file):
            raise ValueError("set either token or token_file")
        if bool(self.app_token) == bool(self.signing_secret):
            raise ValueError("set either app_token (Socket Mode) or signing_secret (Events API)")
        return self
