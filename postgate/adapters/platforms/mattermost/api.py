"""Mattermost's API version 4: its objects, and what its errors prove."""

from typing import Any

import httpx
from msgspec import Struct

from postgate.adapters.platforms.shared.bearer import Complaint, read
from postgate.adapters.platforms.shared.calls import Failed, Failure, parse
from postgate.adapters.platforms.shared.selfhosted import ServerApi, segment
from postgate.adapters.platforms.shared.webhooks import readable
from postgate.domain.outcomes import Refused

NAME = "Mattermost"
PAGE_SIZE = 200
NO_CHANNELS = "app.channel.get_channels.not_found.app_error"


class User(Struct):
    id: str
    username: str
    is_bot: bool = False
    roles: str = ""


class Channel(Struct):
    id: str
    type: str
    last_post_at: int = 0


class FileInfo(Struct):
    id: str
    name: str = "file"
    mime_type: str = ""
    size: int | None = None


class Metadata(Struct):
    files: list[FileInfo] | None = None


class Post(Struct):
    id: str
    channel_id: str
    user_id: str
    create_at: int  # milliseconds
    message: str = ""
    root_id: str = ""
    type: str = ""
    props: dict[str, Any] | None = None
    file_ids: list[str] | None = None
    metadata: Metadata | None = None

    def prop(self, name: str) -> Any:
        return (self.props or {}).get(name)


class _Page(Struct):
    order: list[str]
    posts: dict[str, Any]  # also the roots of threads, which are not in `order`


class _Error(Struct):
    id: str
    status_code: int
    message: str = ""


class Api(ServerApi):
    prefix = "/api/v4"

    def complaint(self, body: bytes) -> Complaint | None:
        error = parse(body, _Error)
        return Complaint(error.id, error.message) if error else None

    def refine(self, method: str, response: httpx.Response, failed: Failed) -> Failure:
        if failed.status == 501 and failed.code:  # switched off, as file sharing may be
            return Refused(str(failed))
        if method in ("PUT", "DELETE") and failed.for_good:
            # Patching a deleted post is refused as a missing permission.
            return Refused(str(failed), "gone" if failed.status == 404 else "frozen")
        return failed.outcome

    async def channels(self) -> list[Channel]:
        body = await self.send("GET", "/users/me/channels")
        # The list is streamed, so an empty one is a 200 with a bracket and then an error.
        complaint = self.complaint(body.removeprefix(b"["))
        return [] if complaint and complaint.code == NO_CHANNELS else read(body, list[Channel])

    async def page(self, channel: str, number: int, since: float) -> tuple[list[Post], bool]:
        """Posts, newest first, and whether the next page may reach back to `since`."""
        path = f"/channels/{segment(channel)}/posts"
        page = await self.get(path, _Page, page=number, per_page=PAGE_SIZE)
        posts = list(readable(map(page.posts.get, page.order), Post))
        full = len(page.order) == PAGE_SIZE
        return posts, full and all(post.create_at >= since * 1000 for post in posts)
