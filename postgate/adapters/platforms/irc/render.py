"""One message is one line, short enough that no server cuts it."""

import re

from postgate.adapters.platforms.shared.markup import ZERO_WIDTH_SPACE, Dialect
from postgate.domain.content import Content, TextLimit

MAX_TARGET_BYTES = 64
# A server puts ":nick!user@host " in front, and silently cuts what passes 512 bytes with CRLF.
_LONGEST_SOURCE = 1 + 32 + 1 + 12 + 1 + 64 + 1
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f]")


def room_for(target: str) -> int:
    return 510 - _LONGEST_SOURCE - len(f"PRIVMSG {target} :".encode())


def _printable(text: str) -> str:
    """Control codes would be formatting, a CTCP request or a second command."""
    return _CONTROL.sub("", text).replace("\t", "    ")


_DIALECT = Dialect(
    escape=_printable,
    escape_code=_printable,
    block=lambda code, language: code,
    delimiters={"bold": "\x02", "italic": "\x1d", "strike": "\x1e", "code": "\x11"},
)


def line_of(content: Content) -> str:
    line = _DIALECT.render(content).replace("\n", " ")
    # Services and other bots take these as commands, with the bot's rights.
    return ZERO_WIDTH_SPACE + line if line.startswith(("!", ".")) else line or ZERO_WIDTH_SPACE


LIMIT = TextLimit(
    room_for("#" * MAX_TARGET_BYTES), lambda content: len(line_of(content).encode()), one_line=True
)
