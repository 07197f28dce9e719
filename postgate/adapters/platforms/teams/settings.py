"""What a Teams channel can be told."""

from typing import Annotated
from uuid import UUID

from pydantic import AnyHttpUrl, Field

from postgate.adapters.platforms.shared.credentials import Credential
from postgate.domain.policy import ChannelSettings


class TeamsSettings(ChannelSettings):
    app_id: UUID
    app_secret: Credential
    tenant_id: Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9.-]*$")]
    # For chats in which nobody has written yet. The others have a proved address of their own.
    api_base: AnyHttpUrl = AnyHttpUrl("https://smba.trafficmanager.net/teams")
    login_base: AnyHttpUrl = AnyHttpUrl("https://login.microsoftonline.com")
    keys_url: AnyHttpUrl = AnyHttpUrl("https://login.botframework.com/v1/.well-known/keys")
    issuer: str = "https://api.botframework.com"
