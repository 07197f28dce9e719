"""The WeCom platform."""

import math
from collections.abc import AsyncGenerator, Sequence
from functools import partial
from typing import Any

import anyio

from postgate.adapters.platforms.shared import calls, sockets
from postgate.adapters.platforms.shared.calls import Failed
from postgate.adapters.platforms.shared.downloads import Downloads
from postgate.adapters.platforms.wecom import files, reading, render
from postgate.adapters.platforms.wecom.link import Frame, Link
from postgate.adapters.platforms.wecom.settings import WeComSettings
from postgate.domain.content import Content
from postgate.domain.inbound import FileRef
from postgate.domain.outcomes import Accepted, NotSent, Outcome, Refused
from postgate.domain.platform import Abilities, Destination, Finding, Identity, Inbox, Pace, Upload

RECONNECT_S = 2.0  # how long a call waits for `listen` to have a connection


class WeCom:
    """WeCom names no message of the bot's, so one is known by its key and what it replied to."""

    Settings = WeComSettings
    abilities = Abilities(
        text=render.LIMIT,
        chat_paces=(Pace(4, burst=15),),  # within 30 a minute and 1,000 an hour
        group_paces=(Pace(4, burst=15),),
        edits_previews_only=True,
        edit_window_s=330,  # a stream ends after six minutes
        max_file_bytes=files.MAX_FILE_BYTES,
        sends_while_listening=True,
    )

    def __init__(self, settings: WeComSettings) -> None:
        self._settings = settings
        self._downloads = Downloads(settings.api_base, files.HOSTS)
        self._link: Link | None = None
        self._linked = anyio.Condition()
        self._in_order = anyio.Lock()
        self._accepted = False

    async def identify(self) -> Identity:
        """Only a subscription checks the secret, and it evicts the listener: so it is made once."""
        if not (self._link and self._link.is_open):
            async with sockets.connect(str(self._settings.api_base)) as socket:
                if not self._accepted:
                    await Link(socket, self._settings).subscribe()
                    self._accepted = True
        return Identity(self._settings.bot_id, self._settings.bot_id)

    async def listen(self, inbox: Inbox) -> None:
        async with sockets.connect(str(self._settings.api_base)) as socket:
            link = Link(socket, self._settings)
            await link.subscribe()
            async with self._linked:
                self._link = link
                self._linked.notify_all()
            inbox.heard(math.inf)  # the link's own pings notice silence
            await link.run(partial(self._store, inbox))

    async def _store(self, inbox: Inbox, frame: Frame) -> None:
        async with self._in_order:  # naming a file takes a request
            message = await reading.read(frame, self._downloads)
        if message:
            await inbox.store([message])

    @calls.as_outcome
    async def create(self, to: Destination, content: Content, key: str) -> Outcome:
        link = await self._open_link()
        if to.context and await _replied(link, to.context, _stream(key, content)):
            return Accepted(f"{key}:{to.context}")
        if content.streaming:
            return Refused("only a reply to a recent message can stream")
        await _push(link, to, {"msgtype": "markdown", "markdown": _text(content)})
        return Accepted(key)

    @calls.as_outcome
    async def edit(self, to: Destination, message_id: str, content: Content, key: str) -> Outcome:
        stream, _, req_id = message_id.partition(":")
        if not req_id:
            return Refused("this message is no stream", "frozen")
        await (await self._open_link()).call("aibot_respond_msg", _stream(stream, content), req_id)
        return Accepted()

    @calls.as_outcome
    async def create_file(self, to: Destination, upload: Upload, key: str) -> Outcome:
        link = await self._open_link()
        body = await files.upload(link, upload)
        if not (to.context and await _replied(link, to.context, body)):
            await _push(link, to, body)
        return Accepted(key)

    def download(self, file: FileRef) -> AsyncGenerator[bytes, None]:
        return files.download(self._downloads, file)

    async def diagnose(self, chat: str | None) -> Sequence[Finding]:
        await self.identify()
        text = "a bot has one connection: this check made any running gateway connect again"
        return [Finding("ok", "WeCom accepts the bot's subscription"), Finding("warning", text)]

    async def aclose(self) -> None:
        await self._downloads.aclose()

    async def _open_link(self) -> Link:
        with anyio.move_on_after(RECONNECT_S):
            async with self._linked:
                while not (self._link and self._link.is_open):
                    await self._linked.wait()
                return self._link
        raise Failed(NotSent("there is no connection to WeCom"))


def _text(content: Content) -> dict[str, str]:
    return {"content": render.markdown(content)}


def _stream(id: str, content: Content) -> dict[str, Any]:
    stream = {"id": id, "finish": not content.streaming, **_text(content)}
    return {"msgtype": "stream", "stream": stream}


async def _replied(link: Link, req_id: str, body: dict[str, Any]) -> bool:
    """False if that message takes no more replies, in which case nothing has shown."""
    try:
        await link.call("aibot_respond_msg", body, req_id)
    except Failed as failed:
        if isinstance(failed.outcome, Refused) and failed.outcome.why == "frozen":
            return False
        raise
    return True


async def _push(link: Link, to: Destination, body: dict[str, Any]) -> None:
    chat = to.chat.removeprefix(reading.GROUP)
    address = {"chatid": chat, "chat_type": 1 if chat == to.chat else 2}
    await link.call("aibot_send_msg", address | body)
