from typing import Annotated, Self

from pydantic import Field, SecretStr, model_validator

from postgate.adapters.platforms.shared.servers import Server, ServerSettings
from postgate.domain.policy import Count

Channel = Annotated[str, Field(pattern=r"^[#&][^\s,:\x00-\x1f]{1,63}$")]


class IRCSettings(ServerSettings):
    server: Server
    nick: Annotated[str, Field(pattern=r"^[A-Za-z\[\]\\`_^{}][A-Za-z0-9\[\]\\`_^{}-]{0,27}$")]
    account: str = ""  # empty: the nick
    password: SecretStr | None = None  # for SASL
    join: tuple[Channel, ...] = ()
    guests: bool = False  # also hear people who are not logged in, as guest:NICK
    max_messages: Count | None = 30

    @model_validator(mode="after")
    def _has_no_starttls(self) -> Self:
        if self.server.security == "starttls":
            raise ValueError("server.security must be tls or none: IRC has deprecated STARTTLS")
        return self

    @property
    def login(self) -> str:
        return self.account or self.nick
