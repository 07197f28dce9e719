"""A channel that receives a Meta app's webhooks."""

import hmac
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any
from urllib.parse import parse_qsl

from msgspec import Struct

from postgate.adapters.platforms.meta.graph import Graph
from postgate.adapters.platforms.meta.settings import MetaSettings
from postgate.adapters.platforms.shared.calls import parse
from postgate.adapters.platforms.shared.downloads import Downloads
from postgate.adapters.platforms.shared.webhooks import (
    FORGED,
    MALFORMED,
    matches,
    wait_for_webhooks,
)
from postgate.domain.inbound import Inbound
from postgate.domain.platform import Inbox, Webhook, WebhookReply

REPLY_WINDOW_S = 24 * 3600
RECEIPT_WAIT_S = 60
# Begins the label that a send carries and its receipts return. Other programs use the field too.
MARK = "postgate"


class _Notification(Struct):
    entry: list[Any]


class MetaChannel(ABC):
    def __init__(self, settings: MetaSettings) -> None:
        self._graph = Graph(settings)
        self._downloads = Downloads(settings.api_base, ("*.fbsbx.com", "*.fbcdn.net"))
        self._app_secret = settings.app_secret
        self._verify_token = settings.verify_token

    @abstractmethod
    def _read(self, entries: list[Any]) -> Iterator[Inbound]:
        """What concerns this account. An app is also told of its other numbers and Pages."""

    async def listen(self, inbox: Inbox) -> None:
        await wait_for_webhooks(inbox)

    async def receive(self, request: Webhook, inbox: Inbox) -> WebhookReply:
        if request.method == "GET":
            return self._answer_challenge(dict(parse_qsl(request.query)))
        digest = hmac.new(self._app_secret.get_secret_value().encode(), request.body, "sha256")
        signature = request.headers.get("x-hub-signature-256", "")
        if not matches(signature, f"sha256={digest.hexdigest()}"):
            return FORGED
        if (notification := parse(request.body, _Notification)) is None:
            return MALFORMED
        if items := list(self._read(notification.entry)):
            await inbox.store(items)
        return WebhookReply(200)

    def _answer_challenge(self, query: dict[str, str]) -> WebhookReply:
        known = matches(query.get("hub.verify_token", ""), self._verify_token.get_secret_value())
        if not known or query.get("hub.mode") != "subscribe":
            return WebhookReply(403, b"the verify token is wrong")
        return WebhookReply(200, query.get("hub.challenge", "").encode())

    async def aclose(self) -> None:
        await self._graph.aclose()
        await self._downloads.aclose()
