"""The Zulip adapter."""

import base64
import json
from collections.abc import AsyncGenerator, Sequence
from typing import Annotated

from msgspec import Struct
from pydantic import Field

from postgate.adapters.bodies import multipart
from postgate.adapters.platforms.shared import calls, readback
from postgate.adapters.platforms.shared.calls import Failed, as_outcome
from postgate.adapters.platforms.shared.credentials import Credential
from postgate.adapters.platforms.shared.selfhosted import ServerAddress, segment
from postgate.adapters.platforms.shared.webhooks import readable
from postgate.adapters.platforms.zulip.api import (
    DEFAULT_TOPIC,
    NAME,
    Api,
    ChatMessage,
    Numbered,
    User,
    recipient,
)
from postgate.adapters.platforms.zulip.listener import Listener
from postgate.adapters.platforms.zulip.reading import Reader
from postgate.adapters.platforms.zulip.render import file_label, measure, render
from postgate.domain.content import PLACEHOLDER, Content, TextLimit
from postgate.domain.errors import Misconfigured
from postgate.domain.inbound import FileRef
from postgate.domain.outcomes import Accepted, Looked, Outcome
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

# A topic of more than 60 characters is cut to this many, and three dots.
TOPIC_KEPT = 57


class ZulipSettings(ChannelSettings):
    api_base: ServerAddress
    email: Annotated[str, Field(pattern=r"^[^\s:@]+@[^\s:@]+$")]
    api_key: Credential
    max_chars: Annotated[int, Field(ge=500)] = 10_000
    edit_window_s: Seconds | None = 600
    silence_s: Seconds = 90


class _Realm(Struct):
    queue_id: str
    max_message_length: int
    realm_allow_message_editing: bool = True
    realm_message_content_edit_limit_seconds: int | None = None


class _Uploaded(Struct):
    url: str = ""
    uri: str = ""  # its name before Zulip 9


class _Subscription(Struct):
    stream_id: int


class _Subscriptions(Struct):
    subscriptions: list[_Subscription]


class _Done(Struct):
    result: str


class Zulip:
    Settings = ZulipSettings
    _me: User

    def __init__(self, settings: ZulipSettings) -> None:
        self._settings = settings
        login = f"{settings.email}:{settings.api_key.get_secret_value()}"
        basic = base64.b64encode(login.encode()).decode()
        headers = {"authorization": f"Basic {basic}"}
        self._api = Api(settings.api_base, headers, settings.api_key, basic)
        self._listener = Listener(self._api, settings.silence_s)
        self._realm: _Realm | None = None
        self.abilities = Abilities(
            text=TextLimit(settings.max_chars, measure),
            # Half of 200 requests a minute: each create also ends a poll.
            account_pace=Pace(0.75, 20),
            edit_window_s=settings.edit_window_s,
            max_file_bytes=25 * 2**20,
            receipts=True,
            preview_interval_s=2,
            typing_lasts_s=15,
            choices="reactions",
        )

    async def identify(self) -> Identity:
        with calls.for_operator(NAME):
            self._me = await self._api.get("/users/me", User)
            realm = self._realm = self._realm or await self._read_realm()
        if (most := realm.max_message_length) < self._settings.max_chars:
            self._realm = None
            raise Misconfigured(f"this Zulip cuts long messages off: set max_chars to {most}")
        return Identity(f"{self._api.address} {self._me.user_id}", self._me.full_name)

    async def _read_realm(self) -> _Realm:
        """Its settings come only with a new queue."""
        form = {"event_types": json.dumps(["realm"])}
        realm = await self._api.call("POST", "/register", _Realm, form=form)
        await self._api.send("DELETE", "/events", form={"queue_id": realm.queue_id})
        return realm

    async def listen(self, inbox: Inbox) -> None:
        with calls.for_operator(NAME):
            await self._listener.listen(Reader(self._api, self._me), inbox)

    @as_outcome
    async def create(self, to: Destination, content: Content, key: str) -> Outcome:
        return await self._post(to, render(content), key)

    @as_outcome
    async def create_file(self, to: Destination, upload: Upload, key: str) -> Outcome:
        body = multipart({}, "filename", upload)
        with calls.showing_nothing():
            stored = await self._api.call(
                "POST", "/user_uploads", _Uploaded, body=body, timeout_s=calls.UPLOAD_TIMEOUT_S
            )
        link = f"[{file_label(upload.file.name)}]({stored.url or stored.uri})"
        return await self._post(to, link, key)

    async def _post(self, to: Destination, text: str, key: str) -> Accepted:
        target = recipient(to.chat)
        form = {"type": "direct", "to": json.dumps(target), "content": text}
        if isinstance(target, int):
            form |= {"type": "stream", "topic": to.thread or DEFAULT_TOPIC}
        if queue := self._listener.queue:
            form |= {"queue_id": queue.queue_id, "local_id": key}
        return Accepted(str((await self._api.call("POST", "/messages", Numbered, form=form)).id))

    @as_outcome
    async def edit(self, to: Destination, message_id: str, content: Content, key: str) -> Outcome:
        path = f"/messages/{segment(message_id)}"
        try:
            await self._api.call("PATCH", path, _Done, form={"content": render(content)})
        except Failed as failed:
            if "Nothing to change" not in str(failed):
                raise
        return Accepted()

    @as_outcome
    async def delete(self, to: Destination, message_id: str, key: str) -> Outcome:
        await self._api.call("DELETE", f"/messages/{segment(message_id)}", _Done)
        return Accepted()

    @as_outcome
    async def typing(self, to: Destination) -> Outcome:
        target = recipient(to.chat)
        if isinstance(target, int):
            form = {"type": "stream", "stream_id": to.chat, "topic": to.thread or DEFAULT_TOPIC}
        else:
            form = {"to": json.dumps(target)}
        await self._api.send("POST", "/typing", form=form | {"op": "start"})
        return Accepted()

    async def find(self, search: Search) -> Looked:
        # Ids grow across the whole organization, so an earlier one from any chat is a bound.
        earlier = [s.message_id for s in search.sightings if s.earlier and s.message_id.isdecimal()]
        after = int(search.cursor) if search.cursor else max(map(int, earlier), default=None)
        since = search.began_at - readback.CLOCK_SKEW_S
        try:
            target = recipient(search.to.chat)
            place = {"stream" if isinstance(target, int) else "dm": target}
            anchor = "newest" if after is None else after
            page = await self._api.page(anchor, sender=self._me.user_id, **place)
        except Failed as failed:
            return readback.unseen(search, failed)
        history = [
            readback.Seen(
                str(each.id),
                each.timestamp + 1,  # it is rounded down
                _is_the_create(each, search),
                each.content == PLACEHOLDER.text,
            )
            for each in readable(page.messages, ChatMessage)
            if after is not None or each.timestamp >= since
        ]
        more = history and not page.found_newest
        return readback.sift(search, history, history[-1].id if more else "")

    def download(self, file: FileRef) -> AsyncGenerator[bytes, None]:
        return self._api.download(file.ref)

    async def diagnose(self, chat: str | None) -> Sequence[Finding]:
        with calls.for_operator(NAME):
            realm = await self._read_realm()
            joined = (await self._api.get("/users/me/subscriptions", _Subscriptions)).subscriptions
        findings = [Finding("ok", f"{self._me.full_name} is subscribed to {len(joined)} channels")]
        if chat and chat.isdecimal() and int(chat) not in {each.stream_id for each in joined}:
            findings.append(Finding("problem", f"the bot is not subscribed to channel {chat}"))
        limit_s, window_s = (
            realm.realm_message_content_edit_limit_seconds,
            self.abilities.edit_window_s,
        )
        if not realm.realm_allow_message_editing:
            advice = "message editing is off: set stream to false and progress to off"
            findings.append(Finding("warning", advice))
        elif limit_s and (window_s is None or limit_s < window_s):
            findings.append(Finding("warning", f"edits end early: set edit_window_s to {limit_s}"))
        return findings

    async def aclose(self) -> None:
        await self._api.aclose()


def _is_the_create(message: ChatMessage, search: Search) -> bool:
    topic = (search.to.thread or DEFAULT_TOPIC).strip()
    if message.stream_id and message.subject[:TOPIC_KEPT].lower() != topic[:TOPIC_KEPT].lower():
        return False
    if file := search.content.file:
        return message.content.startswith(f"[{file_label(file.name)}](/user_uploads/")
    return message.content == render(search.content)
