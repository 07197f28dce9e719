"""Commands on platforms whose clients keep a leading slash to themselves."""

import re

from postgate.domain.commands import MENU

_COMMAND = re.compile(rf"[!/](?:{'|'.join(MENU)})(?!\S)")


def as_command(text: str) -> str | None:
    """`!stop` or `/stop` as `/stop`, with its arguments. None if it is no command of ours."""
    return f"/{text[1:]}" if _COMMAND.match(text) else None
