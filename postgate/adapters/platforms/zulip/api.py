"""Zulip's REST API: its objects, how chats are named, and what its errors prove."""

import json
import re
from typing import Any

import httpx
from msgspec import Struct

from postgate.adapters.platforms.shared.bearer import Complaint
from postgate.adapters.platforms.shared.calls import Failed, Failure, parse
from postgate.adapters.platforms.shared.selfhosted import ServerApi
from postgate.domain.outcomes import Refused

NAME = "Zulip"
PAGE_SIZE = 500
DEFAULT_TOPIC = "postgate"

_CHAT = re.compile(r"[0-9]{1,18}|dm:[0-9]{1,18}(?:,[0-9]{1,18})*")


class User(Struct):
    user_id: int
    full_name: str = ""
    is_bot: bool = False


class _Recipient(Struct):
    id: int


class ChatMessage(Struct):
    id: int
    sender_id: int
    timestamp: float
    content: str
    display_recipient: str | list[_Recipient]
    sender_full_name: str = ""
    stream_id: int | None = None
    subject: str = ""

    def chat(self, me: int) -> str:
        """A channel's id, or `dm:` and the ids of the other people."""
        if isinstance(self.display_recipient, str):
            return str(self.stream_id)
        others = sorted({each.id for each in self.display_recipient} - {me}) or [me]
        return "dm:" + ",".join(map(str, others))


class Numbered(Struct):
    id: int


class Page(Struct):
    messages: list[Any]
    found_newest: bool


class Queue(Struct):
    queue_id: str
    last_event_id: int


class _Error(Struct):
    result: str
    msg: str
    code: str = ""


def recipient(chat: str) -> int | list[int]:
    if not _CHAT.fullmatch(chat):
        raise Failed(Refused("a Zulip chat is a channel's id, or dm: and user ids, as in dm:8,12"))
    return [int(id) for id in chat[3:].split(",")] if chat.startswith("dm:") else int(chat)


class Api(ServerApi):
    prefix = "/api/v1"

    def complaint(self, body: bytes) -> Complaint | None:
        error = parse(body, _Error)
        return Complaint(error.code, error.msg) if error else None

    def refine(self, method: str, response: httpx.Response, failed: Failed) -> Failure:
        # These errors share one code, and their words may be translated.
        if method in ("PATCH", "DELETE") and failed.for_good:
            return Refused(str(failed), "gone" if "Invalid message" in str(failed) else "frozen")
        return failed.outcome

    async def page(self, anchor: int | str, **narrow: Any) -> Page:
        """The messages after an id, oldest first, or the last ones before "newest"."""
        backwards = anchor == "newest"
        return await self.get(
            "/messages",
            Page,
            anchor=anchor,
            include_anchor=json.dumps(backwards),
            num_before=PAGE_SIZE * backwards,
            num_after=PAGE_SIZE * (not backwards),
            narrow=json.dumps([{"operator": k, "operand": v} for k, v in narrow.items()]),
            apply_markdown="false",
        )
