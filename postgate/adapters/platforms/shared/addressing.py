"""Whom a message is for, where a mention is part of its text."""

import re

from postgate.adapters.platforms.shared.commands import as_command
from postgate.domain.text import storable

# The reactions that stand in for buttons, by their usual short names.
REACTIONS = {"+1": "👍", "thumbsup": "👍", "-1": "👎", "thumbsdown": "👎", "infinity": "♾"}


def at_name(username: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![\w@])@{re.escape(username)}(?![\w-]|\.\w)", re.IGNORECASE)


def spoken(text: str, mention: re.Pattern[str]) -> tuple[str, bool]:
    """The text without a leading mention of the bot, and whether it names or commands the bot."""
    text = storable(text).strip()
    found = mention.search(text)
    if found and found.start() == 0:
        text = text[found.end() :].lstrip(":,").lstrip()
    command = as_command(text)
    return command or text, bool(found or command)


def reaction(name: str) -> str | None:
    """The emoji that a short name such as `:+1_dark_skin_tone:` stands for, if it is a choice."""
    return REACTIONS.get(re.sub(r"_(tone\d|[a-z_]+_skin_tone)$", "", name.strip(":")))
