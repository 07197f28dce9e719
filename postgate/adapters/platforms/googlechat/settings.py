"""What a Google Chat channel can be told."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import AnyHttpUrl, Field, SecretStr, model_validator

from postgate.domain.policy import ChannelSettings


class GoogleChatSettings(ChannelSettings):
    key: SecretStr | None = None  # the service account's JSON key
    key_file: Path | None = None
    project_number: Annotated[str, Field(pattern=r"^[0-9]+$")] | None = None
    endpoint_url: Annotated[str, Field(pattern=r"^https://\S+$")] | None = None  # compared as text
    add_on: bool = False
    threads: bool = True
    api_base: AnyHttpUrl = AnyHttpUrl("https://chat.googleapis.com")
    token_url: AnyHttpUrl = AnyHttpUrl("https://oauth2.googleapis.com/token")
    keys_url: AnyHttpUrl | None = None  # None: Google's, for the kind of audience

    @model_validator(mode="after")
    def _has_a_key_and_an_audience(self) -> Self:
        if bool(self.key) == bool(self.key_file):
            raise ValueError("set either key or key_file")
        if self.add_on and not (self.project_number and self.endpoint_url):
            raise ValueError("an add-on needs both project_number and endpoint_url")
        if not self.add_on and bool(self.project_number) == bool(self.endpoint_url):
            raise ValueError(
                "set either project_number or endpoint_url, whichever is the app's Authentication "
                "Audience; for a Workspace add-on, set both and add_on"
            )
        return self
