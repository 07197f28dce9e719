"""The bot token.

A Slack refresh token works once, so replicas that each refreshed would lock one another out.
Rotation is left to one outside job, and every replica follows the file that it writes.
"""

import time

import anyio

from postgate.adapters.platforms.shared.calls import Failed
from postgate.adapters.platforms.slack.settings import BOT_TOKEN, SlackSettings
from postgate.domain.outcomes import NotSent

REREAD_S = 60.0


class BotToken:
    def __init__(self, settings: SlackSettings) -> None:
        self._value = settings.token.get_secret_value() if settings.token else ""
        self._file = settings.token_file
        self._reread_at = 0.0

    async def get(self) -> str:
        if self._file and time.time() >= self._reread_at:
            try:
                value = (await anyio.Path(self._file).read_text(errors="replace")).strip()
            except OSError as error:
                raise _unusable(f"token_file cannot be read: {error.strerror}") from None
            if not BOT_TOKEN.fullmatch(value):
                raise _unusable("token_file holds no bot token")
            self._value, self._reread_at = value, time.time() + REREAD_S
        return self._value

    def discard(self) -> None:
        self._reread_at = 0.0


def _unusable(detail: str) -> Failed:
    return Failed(NotSent(detail), status=401)
