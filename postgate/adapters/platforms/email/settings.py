import re
from typing import Annotated, Self

from pydantic import AfterValidator, Field, SecretStr, field_validator, model_validator

from postgate.adapters.platforms.shared.servers import Server, ServerSettings
from postgate.domain.policy import Count

ADDRESS = re.compile(r"[\w.!#$%&'*+/=?^`{|}~-]{1,64}@[a-z0-9.-]{1,255}", re.ASCII | re.IGNORECASE)
OneLine = Annotated[str, Field(pattern=r"^[^\x00-\x1f]*$")]


def _address(text: str) -> str:
    if not ADDRESS.fullmatch(text):
        raise ValueError("must be a plain address, such as bot@example.org")
    return text.lower()


class EmailSettings(ServerSettings):
    address: Annotated[str, AfterValidator(_address)]
    name: OneLine = ""
    username: OneLine = ""  # empty: the address
    password: SecretStr
    imap: Server
    smtp: Server
    folder: OneLine = "INBOX"
    # The first word of the Authentication-Results header that the receiving server adds.
    authserv_id: str = ""
    verify_senders: bool = True
    # Ends a loop with a responder that does not mark its mail as automatic.
    max_mails_per_hour: Count = 60

    @field_validator("allow", "chats", "approvers", "admins")
    @classmethod
    def _in_lower_case(cls, addresses: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(map(str.lower, addresses))

    @field_validator("password")
    @classmethod
    def _fits_in_a_command(cls, password: SecretStr) -> SecretStr:
        if not re.fullmatch("[ -~]+", password.get_secret_value()):
            raise ValueError("must be one line of ASCII")
        return password

    @model_validator(mode="after")
    def _says_whom_to_believe(self) -> Self:
        if self.verify_senders and not self.authserv_id:
            raise ValueError(
                "authserv_id is missing: anyone can write any From address, so name the server "
                "whose Authentication-Results header proves it (for Gmail, mx.google.com)"
            )
        return self

    @property
    def login(self) -> str:
        return self.username or self.address

    @property
    def domain(self) -> str:
        return self.address.partition("@")[2]
