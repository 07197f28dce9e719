"""Asking Telegram about one message id. A bot cannot read a chat's history."""

from enum import Enum
from typing import Any

from postgate.adapters.platforms.telegram.api import BotApi, Failure
from postgate.adapters.platforms.telegram.render import render
from postgate.domain.content import PLACEHOLDER


class Presence(Enum):
    """How stopMessageLiveLocation fails for a message that is no live location.

    The words come from the server's source. Its documentation does not promise them.
    """

    ABSENT = "message to edit not found"
    THEIRS = "message can't be edited"
    OURS = "there is no live location in the message to edit"


async def probe(api: BotApi, chat: str, message_id: int) -> Presence | Failure:
    reply = await api.quick("stopMessageLiveLocation", {"chat_id": chat, "message_id": message_id})
    if not isinstance(reply, Failure):
        return Failure("error", "a probe succeeded, though it never should", 200)
    return next((each for each in Presence if reply.is_refusal and reply.says(each.value)), reply)


async def post_throwaway(api: BotApi, chat: str, **params: Any) -> Any:
    """A silent placeholder, or a Failure. As a reply, it brings back the message replied to."""
    silent = {"chat_id": chat, "disable_notification": True}
    return await api.call("sendMessage", {**silent, **render(PLACEHOLDER), **params})
