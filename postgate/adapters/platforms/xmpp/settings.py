import re
from typing import Annotated

from pydantic import AfterValidator, Field, HttpUrl, SecretStr

from postgate.adapters.platforms.shared.servers import Server, ServerSettings

BARE_JID = re.compile(r"""[^\s\x00-\x1f"&'/:<>@]{1,255}@[\w.-]{1,255}""")


def _bare_jid(text: str) -> str:
    if not BARE_JID.fullmatch(text):
        raise ValueError("must be an address without a resource, such as bot@example.org")
    return text.lower()


Jid = Annotated[str, AfterValidator(_bare_jid)]


class XMPPSettings(ServerSettings):
    jid: Jid
    password: SecretStr
    server: Server | None = None  # None: found in DNS, and reached by TLS or STARTTLS
    join: tuple[Jid, ...] = ()
    nick: Annotated[str, Field(pattern=r"^[\w.-]*$")] = ""  # empty: the address's local part
    # A client without XEP-0308 shows each correction as one more message.
    corrections: bool = False
    files_base: HttpUrl | None = None
    file_hosts: tuple[str, ...] = ()

    @property
    def domain(self) -> str:
        return self.jid.partition("@")[2]

    @property
    def room_nick(self) -> str:
        return self.nick or self.jid.partition("@")[0]
