"""Receiving in Stream mode."""

import logging
import math
from urllib.parse import quote

from msgspec import Struct

from postgate.adapters.platforms.dingtalk import callbacks
from postgate.adapters.platforms.dingtalk.api import NAME, Api
from postgate.adapters.platforms.dingtalk.settings import DingTalkSettings
from postgate.adapters.platforms.shared.calls import for_operator, parse
from postgate.adapters.platforms.shared.handlers import Handlers, handling
from postgate.adapters.platforms.shared.sockets import Socket, connect
from postgate.domain.inbound import Inbound
from postgate.domain.platform import Inbox

log = logging.getLogger(__name__)

# Short, because DingTalk does not promise to send again what a dead connection swallowed.
PING_S = 10.0


class _Ticket(Struct):
    endpoint: str
    ticket: str


class _Headers(Struct, rename="camel"):
    topic: str
    message_id: str = ""


class _Push(Struct):
    type: str
    headers: _Headers
    data: str = ""


class Stream:
    def __init__(self, api: Api, settings: DingTalkSettings) -> None:
        self._api = api
        self._settings = settings
        self._unstored: dict[object, Inbound] = {}

    async def address(self) -> str:
        """Good for one connection."""
        topics = (callbacks.MESSAGES, callbacks.PRESSES)
        request = {
            "clientId": self._settings.client_id,
            "clientSecret": self._settings.client_secret.get_secret_value(),
            "subscriptions": [{"type": "CALLBACK", "topic": topic} for topic in topics],
            "ua": "postgate",
        }
        opened = await self._api.log_in("/v1.0/gateway/connections/open", _Ticket, request)
        return f"{opened.endpoint}?ticket={quote(opened.ticket, safe='')}"

    async def listen(self, inbox: Inbox) -> None:
        if self._unstored:  # the database was away, and these may never come again
            await inbox.store(list(self._unstored.values()))
            self._unstored.clear()
        while True:
            with for_operator(NAME):
                address = await self.address()
            async with connect(address, ping_s=PING_S) as socket, handling() as handlers:
                # A quiet socket shows nothing here, and one that is dead fails by its pings.
                inbox.heard(math.inf)
                await self._read(socket, handlers, inbox)

    async def _read(self, socket: Socket, handlers: Handlers, inbox: Inbox) -> None:
        """Returns when DingTalk asks for a new connection."""
        while True:
            push = parse(await socket.receive(), _Push)
            if push is None:
                log.warning("skipping a frame that cannot be read")
            elif push.type != "SYSTEM":
                await handlers.start(self._handle, socket, push, inbox)
            elif push.headers.topic == "disconnect":
                return
            else:
                await _acknowledge(socket, push, push.data)

    async def _handle(self, socket: Socket, push: _Push, inbox: Inbox) -> None:
        if item := callbacks.read(push.headers.topic, push.data):
            self._unstored[attempt := object()] = item
            await inbox.store([item])
            del self._unstored[attempt]
        await _acknowledge(socket, push, '{"response":{}}')


async def _acknowledge(socket: Socket, push: _Push, data: str) -> None:
    headers = {"contentType": "application/json", "messageId": push.headers.message_id}
    await socket.send_json({"code": 200, "headers": headers, "message": "OK", "data": data})
