"""What every channel of a Meta app can be told."""

from typing import Annotated

from pydantic import AnyHttpUrl, Field

from postgate.adapters.platforms.shared.credentials import Credential
from postgate.domain.policy import ChannelSettings

GraphId = Annotated[str, Field(pattern=r"^[0-9]+$")]


class MetaSettings(ChannelSettings):
    token: Credential
    app_secret: Credential
    verify_token: Credential
    api_base: AnyHttpUrl = AnyHttpUrl("https://graph.facebook.com")
    api_version: Annotated[str, Field(pattern=r"^v[0-9]+\.[0-9]+$")] = "v25.0"
