"""Rooms in which a mention is only a nickname in the text, as on IRC and XMPP."""

import re
from collections.abc import Callable

from postgate.adapters.platforms.shared.commands import as_command
from postgate.adapters.platforms.shared.markup import ZERO_WIDTH_SPACE

GUARD_BYTES = len(ZERO_WIDTH_SPACE.encode())
_WORD = re.compile(r"\S+")
_AROUND = "@(<\"'*_~,.:;!?)>\x02\x1d\x1e"


def addressing(text: str, is_ours: Callable[[str], bool]) -> tuple[str, bool]:
    """The text without a leading "nick:", and whether it is for the bot."""
    names = [word.strip(",.:;!?@()") for word in text.split()]
    if names and is_ours(names[0]):
        text = "".join(text.split(maxsplit=1)[1:])
    command = as_command(text)
    return command or text, bool(command) or any(map(is_ours, names))


def without_highlights(text: str, is_present: Callable[[str], bool], spare_bytes: int) -> str:
    """Puts an invisible space in each nickname, for as long as there is room."""
    guards = spare_bytes // GUARD_BYTES

    def guarded(word: re.Match[str]) -> str:
        nonlocal guards
        name = word[0] if is_present(word[0]) else word[0].strip(_AROUND)
        if guards <= 0 or not name or not is_present(name):
            return word[0]
        guards -= 1
        return word[0].replace(name, f"{name[0]}{ZERO_WIDTH_SPACE}{name[1:]}", 1)

    return _WORD.sub(guarded, text)
