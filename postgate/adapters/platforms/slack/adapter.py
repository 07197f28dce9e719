"""The Slack platform."""

import math
from collections.abc import AsyncGenerator, Sequence
from functools import cached_property
from typing import ClassVar

from msgspec import Struct

from postgate.adapters.platforms.shared.calls import as_outcome, for_operator
from postgate.adapters.platforms.shared.downloads import Downloads
from postgate.adapters.platforms.slack import diagnosis, files, render, socket_mode, webhook
from postgate.adapters.platforms.slack.api import Api, Reply
from postgate.adapters.platforms.slack.events import Reader
from postgate.adapters.platforms.slack.intake import Intake
from postgate.adapters.platforms.slack.messages import TS, Bot
from postgate.adapters.platforms.slack.search import find
from postgate.adapters.platforms.slack.settings import SlackSettings
from postgate.domain.content import Content
from postgate.domain.inbound import FileRef, Press
from postgate.domain.outcomes import Accepted, Looked, Outcome, Refused
from postgate.domain.platform import (
    Abilities,
    Destination,
    Finding,
    Identity,
    Inbox,
    Pace,
    Search,
    Upload,
    Webhook,
    WebhookReply,
)
from postgate.domain.policy import ChannelSettings

# Slack would post for the whole channel to see.
_NO_SUCH_THREAD = Refused("a Slack thread is named by a ts, such as 1712345678.123456")


class _Sent(Struct):
    channel: str
    ts: str


class Slack:
    """Answers grow by chat.update. Slack's own streams take deltas, which cannot be repeated."""

    Settings: ClassVar[type[ChannelSettings]] = SlackSettings

    abilities = Abilities(
        text=render.LIMIT,
        chat_paces=(Pace(1.0),),
        group_paces=(Pace(1.0),),
        account_pace=Pace(0.2, burst=10),
        account_edit_pace=Pace(1.5, burst=10),  # at most 50 in any minute
        max_file_bytes=files.MAX_BYTES,
        receipts=True,
        preview_interval_s=3.0,
        choices="buttons",
    )

    _bot: Bot  # set by identify

    def __init__(self, settings: SlackSettings) -> None:
        self._settings = settings
        self._api = Api(settings)
        self._downloads = Downloads(settings.api_base, files.HOSTS)

    @cached_property
    def _intake(self) -> Intake:
        return Intake(self._api, Reader(self._bot, self._settings.threads))

    async def identify(self) -> Identity:
        with for_operator("Slack"):
            bot = self._bot = await self._api.call("auth.test", Bot)
        return Identity(f"{bot.team_id}:{bot.user_id}", f"@{bot.user} in {bot.team}")

    async def listen(self, inbox: Inbox) -> None:
        ping_s = self._settings.ping_s
        if app_token := self._settings.app_token:
            while True:
                url = await socket_mode.address(self._api, app_token, timeout_s=ping_s)
                await socket_mode.serve(url, self._intake, inbox, ping_s)
        inbox.heard(math.inf)
        await self._intake.follow(inbox)

    async def receive(self, request: Webhook, inbox: Inbox) -> WebhookReply:
        if not (secret := self._settings.signing_secret):
            return WebhookReply(404, b"this channel has no signing_secret")
        return await webhook.receive(request, secret.get_secret_value(), self._intake, inbox)

    @as_outcome
    async def create(self, to: Destination, content: Content, key: str) -> Outcome:
        if to.thread and not TS.match(to.thread):
            return _NO_SUCH_THREAD
        sent = await self._api.call(
            "chat.postMessage",
            _Sent,
            channel=to.chat,
            thread_ts=to.thread,
            metadata=render.metadata(key),
            mrkdwn=False,
            unfurl_links=False,
            unfurl_media=False,
            **render.message(content, key),
        )
        # A post may go to a user's id or a channel's name, but an edit needs the chat's own id.
        return Accepted(sent.ts if sent.channel == to.chat else f"{sent.channel}/{sent.ts}")

    @as_outcome
    async def create_file(self, to: Destination, upload: Upload, key: str) -> Outcome:
        if to.thread and not TS.match(to.thread):
            return _NO_SUCH_THREAD
        return Accepted(await files.share(self._api, self._downloads, to, upload, key))

    @as_outcome
    async def edit(self, to: Destination, message_id: str, content: Content, key: str) -> Outcome:
        params = _located(to, message_id) | render.message(content, key)
        await self._api.call("chat.update", Reply, **params)
        return Accepted()

    @as_outcome
    async def delete(self, to: Destination, message_id: str, key: str) -> Outcome:
        if message_id.startswith("F"):
            await self._api.call("files.delete", Reply, file=message_id)
        else:
            await self._api.call("chat.delete", Reply, **_located(to, message_id))
        return Accepted()

    async def find(self, search: Search) -> Looked:
        return await find(self._api, self._bot, search)

    def download(self, file: FileRef) -> AsyncGenerator[bytes, None]:
        return files.download(self._api, self._downloads, file.ref)

    @as_outcome
    async def acknowledge(self, press: Press, text: str) -> Outcome:
        if text:
            await self._api.call(
                "chat.postEphemeral",
                Reply,
                channel=press.chat,
                thread_ts=press.thread,
                user=press.sender.id,
                **render.message(Content(text), "acknowledgement"),
            )
        return Accepted()

    async def diagnose(self, chat: str | None) -> Sequence[Finding]:
        await self.identify()
        return [
            *diagnosis.scopes(self._api.scopes),
            *diagnosis.expiry(self._settings),
            await diagnosis.receiving(self._api, self._settings),
            *(await diagnosis.read_back(self, chat) if chat else ()),
        ]

    async def aclose(self) -> None:
        await self._api.http.aclose()
        await self._downloads.aclose()


def _located(to: Destination, message_id: str) -> render.Json:
    chat, _, ts = message_id.rpartition("/")
    return {"channel": chat or to.chat, "ts": ts}
