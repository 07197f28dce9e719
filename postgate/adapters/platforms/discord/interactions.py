"""Answering button presses and slash commands, for which Discord waits three seconds."""

import logging
from dataclasses import dataclass, field
from typing import Any

import anyio

from postgate.adapters.platforms.discord.api import Api
from postgate.adapters.platforms.discord.payloads import Interaction
from postgate.adapters.platforms.discord.recent import Recent
from postgate.adapters.platforms.discord.render import EPHEMERAL, render
from postgate.adapters.platforms.shared.calls import Failed
from postgate.domain.content import Content
from postgate.domain.inbound import Message, Press
from postgate.domain.outcomes import Refused

log = logging.getLogger(__name__)

DEADLINE_S = 3.0
MAX_NOTE_CHARS = 500
_WITH_MESSAGE, _SILENTLY = 4, 6


@dataclass(slots=True)
class _Open:
    application: str
    token: str = field(repr=False)
    answered: bool = False
    lock: anyio.Lock = field(default_factory=anyio.Lock)


class Interactions:
    """An interaction takes one response, and follow-ups after that.

    Its token can post as the bot, so it is kept in memory only.
    """

    def __init__(self, api: Api) -> None:
        self._api = api
        self._open: Recent[str, _Open] = Recent()

    def expect(self, interaction: Interaction) -> None:
        self._open.setdefault(interaction.id, _Open(interaction.application_id, interaction.token))

    async def confirm(self, item: Message | Press) -> None:
        """Once the item is stored. A command cannot be confirmed without showing something."""
        if (state := self._open.get(item.id)) is None or state.answered:
            return
        try:
            # The connection may be ending, and the next will not replay what is stored.
            with anyio.move_on_after(DEADLINE_S, shield=True):
                await self.tell(item.id, item.text if isinstance(item, Message) else "")
        except Failed as failed:
            log.warning("Discord did not take the response to an interaction: %s", failed)

    async def tell(self, interaction: str, text: str) -> None:
        """Only the person who acted sees the text."""
        state = self._open.get(interaction)
        if state is None:
            raise Failed(Refused("only the process that received a press can answer it"))
        note = render(Content(text[:MAX_NOTE_CHARS]), EPHEMERAL)
        async with state.lock:
            if not state.answered:
                state.answered = True
                response: dict[str, Any] = (
                    {"type": _WITH_MESSAGE, "data": note} if text else {"type": _SILENTLY}
                )
                await self._api.respond(
                    "/interactions/{}/{}/callback", interaction, state.token, response
                )
            elif text:
                await self._api.respond("/webhooks/{}/{}", state.application, state.token, note)
