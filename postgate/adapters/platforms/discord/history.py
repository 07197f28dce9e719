"""Looking through a channel's history for a create whose reply was lost."""

import unicodedata
from typing import Literal

from postgate.adapters.platforms.discord.api import CHANNEL, MESSAGES, PAGE_SIZE, Api
from postgate.adapters.platforms.discord.payloads import DM, Channel, ChatMessage, id_at, is_id
from postgate.adapters.platforms.discord.render import render
from postgate.adapters.platforms.shared.calls import Failed
from postgate.domain.content import PLACEHOLDER
from postgate.domain.outcomes import Looked, Refused
from postgate.domain.platform import Search

CLOCK_SKEW_S = 120
PAGES_PER_SEARCH = 4


async def find(api: Api, me: str, search: Search) -> Looked:
    channel = search.to.thread or search.to.chat
    after = search.cursor or _before_the_create(search)
    messages: list[ChatMessage] = []
    extent: Literal["done", "partial", "blind"] = "partial"
    detail, wait_s = "", 0.0
    try:
        for _ in range(PAGES_PER_SEARCH):
            page = await api.get(
                list[ChatMessage], MESSAGES, channel, params={"after": after, "limit": PAGE_SIZE}
            )
            messages += reversed(page)
            if not messages:
                await _require_history(api, channel, after)
            if len(page) < PAGE_SIZE:
                extent, after = "done", ""
                break
            after = page[0].id
    except Failed as failed:
        extent = "blind" if failed.for_good else "partial"
        detail, wait_s = str(failed), failed.wait_s
    known = {sighting.message_id for sighting in search.sightings} | {search.fence}
    strays = [
        message
        for message in messages
        if message.author.id == me and message.id not in known and not message.edited_timestamp
    ]
    copies = tuple(message.id for message in strays if _is_the_create(message, search))
    litter = tuple(m.id for m in strays if m.content == PLACEHOLDER.text and m.id not in copies)
    return Looked(extent, copies, litter, after, wait_s, detail)


def _before_the_create(search: Search) -> str:
    earlier = (
        int(sighting.message_id)
        for sighting in search.sightings
        if sighting.earlier and sighting.chat == search.to.chat and is_id(sighting.message_id)
    )
    return str(max([id_at(search.began_at - CLOCK_SKEW_S), *earlier]))


async def _require_history(api: Api, channel_id: str, after: str) -> None:
    """Without the permission to read it, a history is empty instead of refused."""
    channel = await api.get(Channel, CHANNEL, channel_id)
    if channel.type == DM or int(channel.last_message_id or 0) <= int(after):
        return
    latest = await api.get(list[ChatMessage], MESSAGES, channel_id, params={"limit": 1})
    if not latest:
        raise Failed(Refused("the channel's history is empty without Read Message History"))


def _is_the_create(message: ChatMessage, search: Search) -> bool:
    """Discord promises the nonce only in the echo, so history is matched on what it shows."""
    if message.nonce is not None:
        return message.nonce == search.key
    reference = message.message_reference
    if reference and reference.message_id not in (None, search.to.reply_to):
        return False
    content = search.content
    # Discord rewrites the names of files.
    if [file.size for file in message.attachments] != ([content.file.size] if content.file else []):
        return False
    if PLACEHOLDER.text in (message.content, content.text):
        return message.content == content.text
    buttons = [button.custom_id for row in message.components for button in row.components]
    same_buttons = buttons == [button.data for button in content.buttons]
    return same_buttons and _visible(message.content) == _visible(render(content)["content"])


def _visible(text: str) -> str:
    """Discord trims a message, and may strip characters that show nothing."""
    return "".join(each for each in text if unicodedata.category(each)[0] not in "CZ")
