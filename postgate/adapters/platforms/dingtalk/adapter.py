"""The DingTalk platform: plain messages, or cards if the channel names a template."""

import secrets
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import replace
from pathlib import PurePosixPath
from typing import ClassVar, Literal

from postgate.adapters.platforms.dingtalk import render
from postgate.adapters.platforms.dingtalk.api import NAME, Api
from postgate.adapters.platforms.dingtalk.cards import Cards
from postgate.adapters.platforms.dingtalk.chats import GUEST, USER, MessageId, Session
from postgate.adapters.platforms.dingtalk.robot import Robot
from postgate.adapters.platforms.dingtalk.settings import DingTalkSettings
from postgate.adapters.platforms.dingtalk.stream import Stream
from postgate.adapters.platforms.shared.calls import (
    Failed,
    as_outcome,
    for_operator,
    showing_nothing,
)
from postgate.adapters.platforms.shared.downloads import Downloads
from postgate.domain.content import PLACEHOLDER, Content
from postgate.domain.errors import Misconfigured
from postgate.domain.inbound import FileRef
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
)
from postgate.domain.policy import ChannelSettings

IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/bmp")
# Anyone can have a bucket under aliyuncs.com, so DingTalk's are named one by one.
FILE_HOSTS = (
    "*.dingtalk.com",
    "wukong-file-im-zjk.oss-cn-zhangjiakou.aliyuncs.com",
    "wukong-file-im-sz.oss-cn-shenzhen.aliyuncs.com",
)
_SEND_PERMISSION = "qyapi_robot_sendmsg"
_CARD_PERMISSION = "Card.Instance.Write"
_ONE_A_SECOND = Pace(1.0)
_TWENTY_A_MINUTE = Pace(3.8, burst=5)


class DingTalk:
    Settings: ClassVar[type[ChannelSettings]] = DingTalkSettings

    abilities = Abilities(
        text=render.LIMIT,
        chat_paces=(_ONE_A_SECOND,),
        group_paces=(_ONE_A_SECOND, _TWENTY_A_MINUTE),
        account_pace=Pace(0.06, burst=3),  # 20 calls a second to one endpoint
        max_file_bytes=20_000_000,
        quiet_s=10.0,  # DingTalk's gateway gives up after 3 s, and the call behind it goes on
    )

    def __new__(cls, settings: DingTalkSettings) -> "DingTalk":
        return super().__new__(DingTalkWithCards if settings.card_template else cls)

    def __init__(self, settings: DingTalkSettings) -> None:
        self._settings = settings
        self._api = Api(settings)
        self._robot = Robot(self._api, settings.robot)
        self._stream = Stream(self._api, settings)
        self._downloads = Downloads(settings.old_api_base, FILE_HOSTS + settings.download_hosts)

    async def identify(self) -> Identity:
        try:
            await self._api.issue_token()
        except Failed as failed:
            if failed.for_good:
                raise Misconfigured(
                    f"DingTalk does not accept client_id and client_secret: {failed}"
                ) from None
            raise failed.for_operator(NAME) from None
        return Identity(self._settings.client_id, self._settings.robot)

    async def listen(self, inbox: Inbox) -> None:
        await self._stream.listen(inbox)

    @as_outcome
    async def create(self, to: Destination, content: Content, key: str) -> Outcome:
        """By the robot's API, which can recall. Where that is closed, by the session webhook."""
        message = render.markdown(content)
        refusal = Refused("the chat's session has expired until its next message", "window")
        if not to.chat.startswith(GUEST):
            try:
                return await self._send(to, "sampleMarkdown", message, key)
            except Failed as failed:
                # A missing permission, or the month's calls used up.
                if not (isinstance(failed.outcome, Refused) and failed.status == 403):
                    raise
                refusal = failed.outcome
        session = Session.live(to.context)
        if not (session and self._downloads.allows(session.url)):
            return refusal
        await self._api.post_to_session(session.url, {"msgtype": "markdown", "markdown": message})
        return Accepted(key)

    @as_outcome
    async def create_file(self, to: Destination, upload: Upload, key: str) -> Outcome:
        if to.chat.startswith(GUEST):
            return Refused("a robot cannot send files to someone outside its organisation")
        file = upload.file
        is_image = file.media_type in IMAGE_TYPES
        with showing_nothing():
            media = await self._api.upload("image" if is_image else "file", upload)
        if is_image:
            kind, parameters = "sampleImageMsg", {"photoURL": media}
        else:
            ending = PurePosixPath(file.name).suffix.lstrip(".") or "file"
            kind = "sampleFile"
            parameters = {"mediaId": media, "fileName": file.name, "fileType": ending}
        return await self._send(to, kind, parameters, key)

    @as_outcome
    async def delete(self, to: Destination, message_id: str, key: str) -> Outcome:
        if not (recall_key := MessageId.of(message_id).recall_key):
            return Refused("DingTalk gave no key by which to recall this message", "frozen")
        return await self._robot.recall(to.chat, recall_key)

    async def download(self, file: FileRef) -> AsyncGenerator[bytes, None]:
        with for_operator(NAME):
            address = await self._robot.download_address(file.ref)
        if not self._downloads.allows(address):  # DingTalk hands out http://, and serves both
            address = address.replace("http://", "https://", 1)
        async with aclosing(self._downloads.stream(address)) as chunks:
            async for chunk in chunks:
                yield chunk

    async def diagnose(self, chat: str | None) -> Sequence[Finding]:
        try:
            await self._stream.address()
            findings = [Finding("ok", "DingTalk offers a Stream connection")]
        except Failed as failed:
            findings = [Finding("problem", f"DingTalk offers no Stream connection: {failed}")]
        return [*findings, await self._check_sending(), *await self._check_cards(chat)]

    async def aclose(self) -> None:
        await self._api.aclose()
        await self._downloads.aclose()

    async def _send(self, to: Destination, kind: str, message: dict[str, str], key: str) -> Outcome:
        return Accepted(str(MessageId(key, await self._robot.send(to.chat, kind, message))))

    async def _check_sending(self) -> Finding:
        """No call lists an app's permissions, so this recalls a message that does not exist."""
        try:
            await self._robot.recall(f"{USER}nobody", "none")
        except Failed as failed:
            if failed.status == 403 and failed.for_good:
                text = (
                    f"without the permission {_SEND_PERMISSION} the robot sends no files, and "
                    f"answers only while a chat's session lasts ({failed})"
                )
                return Finding("problem", text)
            if "robotCode" in failed.code:
                return Finding("problem", f"check robot_code, and publish the robot: {failed}")
            if not failed.for_good:
                return Finding("warning", f"the robot's permissions are unknown: {failed}")
        return Finding("ok", "the robot may send messages")

    async def _check_cards(self, chat: str | None) -> list[Finding]:
        text = "no card_template: no streaming, progress or buttons, and a lost send may show twice"
        return [Finding("warning", text)]


class DingTalkWithCards(DingTalk):
    abilities = replace(
        DingTalk.abilities,
        account_edit_pace=DingTalk.abilities.account_pace,
        preview_interval_s=2.0,  # every edit counts against the organisation's monthly calls
        choices="buttons",
    )

    def __init__(self, settings: DingTalkSettings) -> None:
        super().__init__(settings)
        self._cards = Cards(self._api, settings.robot, settings.card_template or "")

    @as_outcome
    async def create(self, to: Destination, content: Content, key: str) -> Outcome:
        if to.chat.startswith(GUEST):
            return Refused("a card cannot be sent to someone outside the organisation")
        return Accepted(str(await self._cards.create(to.chat, content, key)))

    @as_outcome
    async def edit(self, to: Destination, message_id: str, content: Content, key: str) -> Outcome:
        name, recall_key = MessageId.of(message_id)
        await self._cards.update(name, render.card_variables(content, to.chat, recall_key))
        return Accepted()

    async def find(self, search: Search) -> Looked:
        if search.content.file:
            return Looked("blind", detail="a file is a plain message, which cannot be read back")
        if any(MessageId.of(each.message_id).name == search.key for each in search.sightings):
            return Looked("done")
        try:
            return Looked("done", (search.key,) if await self._cards.exists(search.key) else ())
        except Failed as failed:
            extent: Literal["blind", "partial"] = "blind" if failed.for_good else "partial"
            return Looked(extent, wait_s=failed.wait_s, detail=str(failed))

    async def _check_cards(self, chat: str | None) -> list[Finding]:
        try:
            await self._cards.exists(secrets.token_hex(12))
            if not chat:
                return [Finding("ok", "the app may write cards; name a chat to try the template")]
            posted = await self._cards.create(chat, PLACEHOLDER, secrets.token_hex(12))
        except Failed as failed:
            text = f"cards need the permission {_CARD_PERMISSION} and a published template"
            return [Finding("problem", f"{text}: {failed}")]
        if isinstance(await self.delete(Destination(chat), str(posted), ""), Accepted):
            return [Finding("ok", f"a card was posted to {chat} and recalled")]
        return [Finding("warning", f"a card was posted to {chat}, but could not be recalled")]
