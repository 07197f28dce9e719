"""Getting updates, by long polling or by webhook."""

import hmac
import logging
import math
from typing import Any

import anyio

from postgate.adapters.jsons import loads
from postgate.adapters.platforms.telegram.api import BotApi, Failure, Json
from postgate.adapters.platforms.telegram.settings import TelegramSettings
from postgate.adapters.platforms.telegram.updates import WANTED_UPDATES, Bot, read_updates
from postgate.domain.errors import PostgateError, Unreachable
from postgate.domain.platform import Inbox, Webhook, WebhookReply

log = logging.getLogger(__name__)

SECRET_HEADER = "x-telegram-bot-api-secret-token"
MAX_POLL_GRACE_S = 5.0


async def poll(api: BotApi, bot: Bot, inbox: Inbox, timeout_s: int) -> None:
    """The next poll's offset acknowledges a batch, so Telegram keeps whatever is not stored.

    No offset outlives its batch, because update ids start afresh after a week of silence.
    """
    patience_s = timeout_s + min(0.75 * timeout_s, MAX_POLL_GRACE_S)
    updates = await _get_updates(api, {"timeout": 0}, patience_s)
    if isinstance(updates, Failure) and updates.says("webhook is active"):
        log.warning("removing the webhook of @%s, since no webhook_url is set", bot.username)
        await api.require("deleteWebhook", {"drop_pending_updates": False})
        updates = await _get_updates(api, {"timeout": 0}, patience_s)
    while not isinstance(updates, Failure):
        if items := read_updates(updates, bot):
            await inbox.store(items)
        inbox.heard(2 * patience_s)
        params = {"timeout": timeout_s}
        if updates:
            params["offset"] = updates[-1]["update_id"] + 1
        updates = await _get_updates(api, params, patience_s)
    raise _poll_error(updates)


async def _get_updates(api: BotApi, params: Json, patience_s: float) -> Any:
    with anyio.move_on_after(patience_s):
        params = {**params, "allowed_updates": WANTED_UPDATES}
        return await api.call("getUpdates", params, 2 * patience_s)
    return Failure("lost", f"a poll got no reply in {patience_s:g} s")


def _poll_error(failure: Failure) -> PostgateError:
    if failure.status != 409:
        return failure.error("getUpdates")
    deed = "has set a webhook" if failure.says("webhook") else "is polling"
    return Unreachable(
        f"another program {deed} with this bot token, and Telegram serves only one: "
        "stop it, or give each its own bot"
    )


async def register_webhook(api: BotApi, settings: TelegramSettings, inbox: Inbox) -> None:
    params = {
        "url": str(settings.webhook_url),
        "secret_token": settings.secret_token(),
        "allowed_updates": WANTED_UPDATES,
    }
    await api.require("setWebhook", params)
    inbox.heard(math.inf)


async def receive_webhook(request: Webhook, secret: str, bot: Bot, inbox: Inbox) -> WebhookReply:
    presented = request.headers.get(SECRET_HEADER, "").encode(errors="replace")
    if not hmac.compare_digest(presented, secret.encode()):
        return WebhookReply(401, b"wrong secret token")
    try:
        update = loads(request.body)
    except ValueError:
        update = None
    if not isinstance(update, dict):
        return WebhookReply(400, b"not a Telegram update")
    # A malformed update is acknowledged too: its redeliveries would hold up the whole chat.
    if items := read_updates([update], bot):
        await inbox.store(items)
    return WebhookReply(200)
