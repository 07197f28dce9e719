"""Reading a chat back: for a quoted message, a lost create, or what was missed."""

from typing import Literal

from msgspec import Struct

from postgate.adapters.platforms.feishu.api import MESSAGES, Api, message_path
from postgate.adapters.platforms.feishu.cards import marker
from postgate.adapters.platforms.feishu.messages import Bot, Item, nodes
from postgate.adapters.platforms.shared.calls import Failed
from postgate.domain.content import PLACEHOLDER
from postgate.domain.outcomes import Looked, Refused
from postgate.domain.platform import Search

CLOCK_SKEW_S = 600
PAGES_PER_SEARCH = 4
# Without this, a card reads as a picture that asks to upgrade the client.
_AS_SENT = {"card_msg_content_type": "user_card_content"}


class Page(Struct):
    items: list[Item] | None = None
    has_more: bool = False
    page_token: str = ""

    @property
    def following(self) -> str:
        return self.page_token if self.has_more else ""


class _Reply(Struct):
    data: Page


async def get(api: Api, message_id: str) -> Item:
    reply = await api.call("GET", message_path(message_id), _Reply, params=_AS_SENT)
    if not reply.data.items:
        raise Failed(Refused("the message does not exist", "gone"))
    return reply.data.items[0]


async def page(api: Api, container: str, token: str = "", *, since: float | None = None) -> Page:
    """A chat's or a thread's messages, newest first. With `since`, a chat's, oldest first."""
    params: dict[str, str | int] = {
        "container_id_type": "thread" if container.startswith("omt_") else "chat",
        "container_id": container,
        "sort_type": "ByCreateTimeDesc",
        "page_size": 50,
        **_AS_SENT,
    }
    if since is not None:
        params |= {"sort_type": "ByCreateTimeAsc", "start_time": int(since)}
    if token:
        params["page_token"] = token
    return (await api.call("GET", MESSAGES, _Reply, params=params)).data


async def find(api: Api, bot: Bot, search: Search) -> Looked:
    if search.content.file:
        return Looked("blind", detail="a file's message carries no marker")
    items: list[Item] = []
    cursor, detail, wait_s = search.cursor, "", 0.0
    extent: Literal["done", "partial", "blind"] = "partial"
    try:
        container = await _container(api, search)
        for _ in range(PAGES_PER_SEARCH):
            found = await page(api, container, cursor) if container else Page()
            recent = _since_the_create(found.items or [], search)
            items += recent
            cursor = found.following
            if not cursor or len(recent) < len(found.items or ()):
                extent, cursor = "done", ""
                break
    except Failed as failed:
        extent = "blind" if failed.for_good else "partial"
        detail, wait_s = str(failed), failed.wait_s
    copies, litter, unreadable = _sort(items, bot, search)
    if unreadable and not copies:
        extent, detail = "blind", "Feishu did not return a card as it was sent"
    return Looked(extent, copies, litter, cursor, wait_s, detail)


async def _container(api: Api, search: Search) -> str:
    """Empty if the thread does not exist: the create would have opened it."""
    return (await get(api, search.to.thread)).thread_id if search.to.thread else search.to.chat


def _since_the_create(items: list[Item], search: Search) -> list[Item]:
    earlier = {each.message_id for each in search.sightings if each.earlier}
    for index, item in enumerate(items):
        if item.message_id in earlier or item.created_at < search.began_at - CLOCK_SKEW_S:
            return items[:index]
    return items


def _sort(
    items: list[Item], bot: Bot, search: Search
) -> tuple[tuple[str, ...], tuple[str, ...], bool]:
    known = {each.message_id for each in search.sightings} | {search.fence}
    wanted = marker(search.key)
    copies, litter, unreadable = [], [], False
    for item in reversed(items):
        is_our_card = item.msg_type == "interactive" and item.is_from(bot)
        if not is_our_card or item.deleted or item.message_id in known:
            continue
        content = item.content
        unreadable |= "body" not in content
        texts = [node for node in nodes(content) if node.get("tag") == "markdown"]
        if any(text.get("element_id") == wanted for text in texts):
            copies.append(item.message_id)
        elif [text.get("content") for text in texts] == [PLACEHOLDER.text]:
            litter.append(item.message_id)
    return tuple(copies), tuple(litter), unreadable
