"""What a Signal channel can be told."""

from typing import Annotated

from pydantic import AnyHttpUrl, BeforeValidator, Field

from postgate.domain.policy import ChannelSettings

# YAML reads an unquoted +15550100 as a number, and drops the plus.
_Number = Annotated[
    str,
    Field(pattern=r"^\+[1-9][0-9]{5,14}$"),
    BeforeValidator(lambda number: f"+{number}" if isinstance(number, int) else number),
]


class SignalSettings(ChannelSettings):
    account: _Number
    api_base: AnyHttpUrl = AnyHttpUrl("http://127.0.0.1:8080")
