"""Rocket.Chat's REST API: its objects, and what its errors prove."""

import time
from datetime import UTC, datetime
from typing import Any

import httpx
from msgspec import Struct, field

from postgate.adapters.platforms.shared.bearer import Complaint
from postgate.adapters.platforms.shared.calls import Failed, Failure, parse, retry_after
from postgate.adapters.platforms.shared.selfhosted import ServerApi
from postgate.adapters.platforms.shared.webhooks import readable
from postgate.domain.outcomes import Refused, Throttled

NAME = "Rocket.Chat"
RATE_WINDOW_S = 60


class _SocketDate(Struct):
    milliseconds: float = field(name="$date")


Date = datetime | _SocketDate


def unix_time(date: Date) -> float:
    return date.timestamp() if isinstance(date, datetime) else date.milliseconds / 1000


def iso(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).isoformat(timespec="milliseconds")


class Document(Struct):
    id: str = field(name="_id")


class User(Document):
    username: str = ""
    name: str | None = None
    type: str = "user"
    roles: list[str] = []


class Room(Document):
    t: str
    uids: list[str] = []


class File(Document):
    name: str = "file"
    type: str = "application/octet-stream"
    size: int | None = None


class Attachment(Struct):
    description: str | None = None  # a file's caption
    message_link: str | None = None  # set if it quotes a message
    text: str | None = None
    author_name: str | None = None


class _Reacted(Struct):
    usernames: list[str]


class ChatMessage(Document):
    rid: str
    u: User
    ts: Date
    updated_at: Date = field(name="_updatedAt")
    edited_at: Date | None = field(name="editedAt", default=None)
    msg: str = ""
    tmid: str = ""
    t: str = ""  # the kind of a system message
    bot: Any = None
    file: File | None = None
    files: list[File] | None = None
    attachments: list[Attachment] | None = None
    reactions: dict[str, _Reacted] | None = None


class OneMessage(Struct):
    message: ChatMessage


class Rooms(Struct):
    update: list[Room]


class _Changes(Struct):
    updated: list[Any]


class _Synced(Struct):
    result: _Changes


class _Error(Struct, rename="camel"):
    success: bool | None = None
    status: str = ""
    error: str = ""
    error_type: str | int = ""
    message: str = ""


class Api(ServerApi):
    prefix = "/api/v1/"

    def complaint(self, body: bytes) -> Complaint | None:
        error = parse(body, _Error)
        if not error or (error.success is not False and error.status != "error"):
            return None
        return Complaint(str(error.error_type), error.error or error.message)

    def refine(self, method: str, response: httpx.Response, failed: Failed) -> Failure:
        if failed.status == 429 or failed.code == "error-too-many-requests":
            reset_ms = response.headers.get("x-ratelimit-reset", "")
            stated_s = int(reset_ms) / 1000 - time.time() if reset_ms.isdecimal() else 0
            wait_s = stated_s if stated_s > 0 else retry_after(response) or RATE_WINDOW_S
            return Throttled(wait_s, "account")
        if failed.for_good and response.request.url.path.endswith(("chat.update", "chat.delete")):
            return Refused(str(failed), "gone" if "No message found" in str(failed) else "frozen")
        return failed.outcome

    async def changed(self, room: str, since: float) -> list[ChatMessage]:
        """The messages written or changed since then, in threads too, oldest first."""
        synced = await self.get("chat.syncMessages", _Synced, roomId=room, lastUpdate=iso(since))
        messages = readable(reversed(synced.result.updated), ChatMessage)
        return sorted(messages, key=lambda message: unix_time(message.ts))
