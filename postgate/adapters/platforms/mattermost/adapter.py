"""The Mattermost adapter."""

from collections.abc import AsyncGenerator, Sequence
from typing import Annotated

from msgspec import Struct
from pydantic import Field

from postgate.adapters.bodies import multipart
from postgate.adapters.platforms.mattermost.api import NAME, Api, FileInfo, Post, User
from postgate.adapters.platforms.mattermost.feed import Event, Feed, Frame, event_in
from postgate.adapters.platforms.mattermost.render import measure, render
from postgate.adapters.platforms.shared import calls, readback, sockets
from postgate.adapters.platforms.shared.calls import Failed, as_outcome
from postgate.adapters.platforms.shared.credentials import Credential
from postgate.adapters.platforms.shared.feeds import follow
from postgate.adapters.platforms.shared.selfhosted import ServerAddress, segment
from postgate.domain.content import PLACEHOLDER, Content, TextLimit
from postgate.domain.errors import Unreachable
from postgate.domain.inbound import FileRef
from postgate.domain.outcomes import Accepted, Looked, Outcome, Unknown
from postgate.domain.platform import (
    Abilities,
    Destination,
    Finding,
    Identity,
    Inbox,
    Pace,
    Search,
    Upload,
)
from postgate.domain.policy import ChannelSettings, Seconds

MARKER = "postgate_key"


class MattermostSettings(ChannelSettings):
    api_base: ServerAddress
    token: Credential
    max_chars: Annotated[int, Field(ge=500)] = 16_383
    link_previews: bool = False
    heartbeat_s: Seconds = 30


class _Uploaded(Struct):
    file_infos: tuple[FileInfo]


class Mattermost:
    Settings = MattermostSettings
    _me: User

    def __init__(self, settings: MattermostSettings) -> None:
        self._settings = settings
        bearer = {"authorization": f"Bearer {settings.token.get_secret_value()}"}
        self._api = Api(settings.api_base, bearer, settings.token)
        self._in_doubt: dict[str, str] = {}  # the key of each chat's unsettled create
        self.abilities = Abilities(
            text=TextLimit(settings.max_chars, measure),
            account_pace=Pace(0.125, 50),
            max_file_bytes=100 * 2**20,
            key_window_s=30,
            choices="reactions",
        )

    async def identify(self) -> Identity:
        with calls.for_operator(NAME):
            self._me = await self._api.get("/users/me", User)
        return Identity(self._me.id, f"@{self._me.username}")

    async def listen(self, inbox: Inbox) -> None:
        url = f"{self._api.address}/api/v4/websocket"
        ping_s = self._settings.heartbeat_s
        async with (
            self._api.afresh() as api,
            sockets.connect(url, headers=api.credentials, ping_s=ping_s) as socket,
        ):
            # The upgrade succeeds whatever the token. Only a good one is greeted.
            if not calls.parse(await socket.receive(sockets.HANDSHAKE_TIMEOUT_S), Frame):
                raise Unreachable("the socket's greeting is not Mattermost's")

            async def receive() -> Event | None:
                return event_in(await socket.receive())

            with calls.for_operator(NAME):
                await follow(Feed(api, self._me), receive, inbox)

    @as_outcome
    async def create(self, to: Destination, content: Content, key: str) -> Outcome:
        return await self._already_posted(to, key) or await self._post(to, key, render(content))

    @as_outcome
    async def create_file(self, to: Destination, upload: Upload, key: str) -> Outcome:
        if posted := await self._already_posted(to, key):
            return posted
        body = multipart({"channel_id": to.chat}, "files", upload)
        with calls.showing_nothing():
            uploaded = await self._api.call(
                "POST", "/files", _Uploaded, body=body, timeout_s=calls.UPLOAD_TIMEOUT_S
            )
        return await self._post(to, key, "", uploaded.file_infos[0].id)

    async def _already_posted(self, to: Destination, key: str) -> Accepted | None:
        """A server keeps pending ids in memory, so a restart or another node has forgotten them."""
        if self._in_doubt.get(to.chat) != key:
            return None
        with calls.showing_nothing():
            posts, _ = await self._api.page(to.chat, 0, 0)
        return next((Accepted(post.id) for post in posts if self._carries(post, key)), None)

    def _carries(self, post: Post, key: str) -> bool:
        return post.user_id == self._me.id and post.prop(MARKER) == key

    async def _post(self, to: Destination, key: str, text: str, *file_ids: str) -> Accepted:
        unfurling = {} if self._settings.link_previews else {"unsafe_links": "true"}
        fields = {
            "channel_id": to.chat,
            "root_id": to.thread,
            "message": text,
            "file_ids": file_ids,
            "pending_post_id": f"{self._me.id}:{key}",
            "props": {MARKER: key, **unfurling},
        }
        try:
            post = await self._api.call("POST", "/posts", Post, json=fields)
        except Failed as failed:
            if isinstance(failed.outcome, Unknown):
                self._in_doubt[to.chat] = key
            raise
        self._in_doubt.pop(to.chat, None)
        return Accepted(post.id)

    @as_outcome
    async def edit(self, to: Destination, message_id: str, content: Content, key: str) -> Outcome:
        path = f"/posts/{segment(message_id)}/patch"
        await self._api.call("PUT", path, Post, json={"message": render(content)})
        return Accepted()

    @as_outcome
    async def delete(self, to: Destination, message_id: str, key: str) -> Outcome:
        await self._api.call("DELETE", f"/posts/{segment(message_id)}", dict)
        return Accepted()

    @as_outcome
    async def typing(self, to: Destination) -> Outcome:
        place = {"channel_id": to.chat, "parent_id": to.thread}
        await self._api.send("POST", f"/users/{self._me.id}/typing", json=place)
        return Accepted()

    async def find(self, search: Search) -> Looked:
        number, since = int(search.cursor or 0), search.began_at - readback.CLOCK_SKEW_S
        try:
            posts, more = await self._api.page(search.to.chat, number, since)
        except Failed as failed:
            return readback.unseen(search, failed)
        history = [
            readback.Seen(
                post.id,
                post.create_at / 1000,
                self._carries(post, search.key),
                post.user_id == self._me.id and post.message == PLACEHOLDER.text,
            )
            for post in reversed(posts)
        ]
        return readback.sift(search, history, str(number + 1) if more else "")

    def download(self, file: FileRef) -> AsyncGenerator[bytes, None]:
        return self._api.download(f"/api/v4/files/{segment(file.ref)}")

    async def diagnose(self, chat: str | None) -> Sequence[Finding]:
        with calls.for_operator(NAME):
            channels = await self._api.channels()
            config = await self._api.get("/config/client", dict[str, str], format="old")
        findings = [Finding("ok", f"@{self._me.username} is in {len(channels)} channels")]
        if chat and chat not in {channel.id for channel in channels}:
            findings.append(Finding("problem", f"the bot is not a member of channel {chat}"))
        if "system_admin" in self._me.roles.split():
            findings.append(Finding("warning", "the account is a system admin; Member is enough"))
        if (most := config.get("MaxPostSize", "")).isdecimal() and (
            int(most) < self._settings.max_chars
        ):
            findings.append(Finding("problem", f"posts are shorter here: set max_chars to {most}"))
        if (limit_s := config.get("PostEditTimeLimit", "-1")) != "-1":
            findings.append(Finding("warning", f"posts can be edited for only {limit_s} s"))
        if config.get("EnableFileAttachments") == "false":
            findings.append(Finding("warning", "file sharing is switched off"))
        return findings

    async def aclose(self) -> None:
        await self._api.aclose()
