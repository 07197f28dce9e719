"""What an SMS channel can be told."""

import re
from typing import Annotated

from pydantic import AnyHttpUrl, Field, field_validator

from postgate.adapters.platforms.shared.credentials import Credential
from postgate.domain.policy import ChannelSettings, Count, Seconds

PHONE_NUMBER = re.compile(r"\+[1-9][0-9]{6,14}")


class SMSSettings(ChannelSettings):
    account_sid: Annotated[str, Field(pattern=r"^AC[0-9a-fA-F]{32}$")]
    auth_token: Credential
    number: str
    webhook_url: AnyHttpUrl
    api_base: AnyHttpUrl = AnyHttpUrl("https://api.twilio.com")
    catch_up_s: Seconds = 60
    # Every message costs money, a pairing code for a stranger included.
    max_messages: Count | None = 2
    pairing: bool = False

    @field_validator("number")
    @classmethod
    def _can_be_written_to(cls, number: str) -> str:
        if not (PHONE_NUMBER.fullmatch(number) or re.fullmatch(r"[0-9]{5,6}", number)):
            raise ValueError('give a short code, or a number in quotes such as "+15551234567"')
        return number

    @field_validator("webhook_url")
    @classmethod
    def _is_bare(cls, url: AnyHttpUrl) -> AnyHttpUrl:
        if url.query is not None or url.username:
            raise ValueError("give the address without a query, a user name or a password")
        return url
