"""What a Feishu or Lark channel can be told."""

from typing import Annotated, Self

from pydantic import AnyHttpUrl, Field, SecretStr, model_validator

from postgate.domain.policy import ChannelSettings

Secret = Annotated[SecretStr, Field(min_length=1)]


class FeishuSettings(ChannelSettings):
    app_id: Annotated[str, Field(min_length=1)]
    app_secret: Secret
    api_base: AnyHttpUrl = AnyHttpUrl("https://open.feishu.cn")
    webhook: bool = False
    encrypt_key: Secret | None = None
    verification_token: Secret | None = None

    @model_validator(mode="after")
    def _webhook_can_be_verified(self) -> Self:
        if self.webhook and not (self.encrypt_key and self.verification_token):
            raise ValueError(
                "a webhook needs encrypt_key and verification_token: "
                "Feishu signs requests only when the app has an encrypt key"
            )
        return self
