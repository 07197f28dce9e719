"""What a Telegram channel can be told."""

import hmac
import re
from typing import Annotated, Self

from pydantic import AnyHttpUrl, Field, SecretStr, field_validator, model_validator

from postgate.domain.policy import ChannelSettings, Seconds

HOSTED_API = AnyHttpUrl("https://api.telegram.org")


class TelegramSettings(ChannelSettings):
    token: SecretStr
    api_base: AnyHttpUrl = HOSTED_API
    webhook_url: AnyHttpUrl | None = None
    webhook_secret: SecretStr | None = None
    poll_timeout_s: Annotated[int, Field(ge=1, le=50)] = 25
    # Telegram retries inside a request, and giving up early only makes the outcome unknown.
    send_timeout_s: Seconds = 90

    @field_validator("token")
    @classmethod
    def _is_a_bot_token(cls, token: SecretStr) -> SecretStr:
        if not re.fullmatch(r"\d+:[\w-]+", token.get_secret_value(), re.ASCII):
            raise ValueError("a bot token from @BotFather looks like 123456:ABC-def_123")
        return token

    @field_validator("allow", "approvers", "admins", "chats")
    @classmethod
    def _are_no_usernames(cls, ids: tuple[str, ...]) -> tuple[str, ...]:
        if any(re.fullmatch(r"@\w+", each) for each in ids):
            raise ValueError("takes Telegram's numeric ids; a @username would match nobody")
        return ids

    @field_validator("webhook_secret")
    @classmethod
    def _fits_the_header(cls, secret: SecretStr | None) -> SecretStr | None:
        if secret is not None and not re.fullmatch(
            r"[\w-]{1,256}", secret.get_secret_value(), re.ASCII
        ):
            raise ValueError("Telegram accepts 1 to 256 of A-Z, a-z, 0-9, _ and -")
        return secret

    @model_validator(mode="after")
    def _webhook_is_encrypted(self) -> Self:
        # A self-hosted Bot API server may deliver over plain HTTP.
        if self.webhook_url and self.webhook_url.scheme != "https" and self.api_base == HOSTED_API:
            raise ValueError("webhook_url must begin with https://")
        return self

    def secret_token(self) -> str:
        """What Telegram presents with each webhook. Every replica arrives at the same one."""
        if self.webhook_secret:
            return self.webhook_secret.get_secret_value()
        key = self.token.get_secret_value().encode()
        return hmac.new(key, b"postgate webhook", "sha256").hexdigest()
