import re
from typing import Annotated

from pydantic import Field, HttpUrl, SecretStr, field_validator

from postgate.domain.policy import ChannelSettings, Count, Seconds, Section


class RateLimit(Section):
    """The homeserver's limit on messages. Names and defaults are Synapse's `rc_message`."""

    per_second: Annotated[float, Field(gt=0, allow_inf_nan=False)] = 0.2
    burst_count: Count = 10


class MatrixSettings(ChannelSettings):
    api_base: HttpUrl
    token: SecretStr
    rate_limit: RateLimit | None = RateLimit()
    media_hosts: tuple[str, ...] = ()  # where the homeserver may redirect a download
    poll_timeout_s: Seconds = 20

    @field_validator("api_base")
    @classmethod
    def _is_only_an_address(cls, url: HttpUrl) -> HttpUrl:
        if url.username or url.password or url.query or url.fragment:
            raise ValueError("must be the homeserver's address, without credentials or a query")
        return url

    @field_validator("token")
    @classmethod
    def _fits_in_a_header(cls, token: SecretStr) -> SecretStr:
        if not re.fullmatch("[!-~]+", token.get_secret_value()):
            raise ValueError("must be an access token: ASCII, without spaces")
        return token
