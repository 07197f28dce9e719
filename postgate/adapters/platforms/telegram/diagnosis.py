"""What `postgate doctor` checks of a bot."""

from postgate.adapters.platforms.telegram.api import BotApi, Failure, Json
from postgate.adapters.platforms.telegram.probe import Presence, post_throwaway, probe
from postgate.adapters.platforms.telegram.settings import TelegramSettings
from postgate.domain.platform import Finding

# Message ids are 31 bits wide, and no chat comes near the end of them.
UNUSED_ID = 2**31 - 2
NEIGHBOURS = 5

_CONSEQUENCE = "a send whose reply is lost cannot be found, and may be shown twice"


async def diagnose(api: BotApi, settings: TelegramSettings, chat: str | None) -> list[Finding]:
    me = await api.require("getMe", {})
    findings = [
        _webhook(await api.require("getWebhookInfo", {}), settings),
        _privacy(me, settings),
    ]
    if chat is None:
        return [*findings, await _probe_without_posting(api, str(me["id"]))]
    return [*findings, *await _probe_in(api, chat)]


def _webhook(info: Json, settings: TelegramSettings) -> Finding:
    # Another program's webhook address often holds the token, so it is never shown.
    registered, waiting = info.get("url"), info.get("pending_update_count", 0)
    if not settings.webhook_url:
        if registered:
            return Finding("warning", "a webhook is set; postgate will remove it in order to poll")
        return Finding("ok", f"receiving by long polling; updates waiting: {waiting}")
    if registered != str(settings.webhook_url):
        state = "points elsewhere" if registered else "is not set"
        return Finding("warning", f"the webhook {state}; postgate sets it when it starts")
    if waiting and (error := info.get("last_error_message")):
        return Finding("problem", f"Telegram cannot deliver to webhook_url: {error}")
    return Finding("ok", f"receiving by webhook; updates waiting: {waiting}")


def _privacy(me: Json, settings: TelegramSettings) -> Finding:
    if me.get("can_read_all_group_messages"):
        return Finding("ok", "privacy mode is off: the bot sees every message in its groups")
    return Finding(
        "warning" if settings.groups == "all" else "ok",
        "privacy mode is on: unless it is a group's admin, the bot can count on seeing only "
        "commands and replies to itself there (/setprivacy at @BotFather changes that)",
    )


async def _probe_without_posting(api: BotApi, own_chat: str) -> Finding:
    advice = "--chat CHANNEL:CHAT checks it in full, with a test message"
    if await probe(api, own_chat, UNUSED_ID) is Presence.ABSENT:
        return Finding("ok", f"the probe for lost sends recognises an unused id; {advice}")
    return Finding("warning", f"the probe for lost sends is unchecked; {advice}")


async def _probe_in(api: BotApi, chat: str) -> list[Finding]:
    posted = await post_throwaway(api, chat)
    if isinstance(posted, Failure):
        return [Finding("problem", f"cannot post to chat {chat}: {posted.detail}")]
    ours = posted["message_id"]
    findings = [
        _judge("the bot's own message", await probe(api, chat, ours), Presence.OURS),
        _judge("an unused message id", await probe(api, chat, UNUSED_ID), Presence.ABSENT),
        await _probe_neighbours(api, chat, ours),
    ]
    deleted = await api.quick("deleteMessage", {"chat_id": chat, "message_id": ours})
    if isinstance(deleted, Failure):
        findings.append(Finding("warning", f"cannot delete the test message: {deleted.detail}"))
    return findings


async def _probe_neighbours(api: BotApi, chat: str, ours: int) -> Finding:
    for message_id in range(ours - 1, max(ours - 1 - NEIGHBOURS, 0), -1):
        reply = await probe(api, chat, message_id)
        if reply not in (Presence.OURS, Presence.ABSENT):
            return _judge("a person's message", reply, Presence.THEIRS)
    return Finding("warning", "no person's message to try the probe on: write to the bot first")


def _judge(subject: str, reply: Presence | Failure, expected: Presence) -> Finding:
    if reply is expected:
        return Finding("ok", f"the probe recognises {subject}")
    if isinstance(reply, Failure) and not reply.is_refusal:
        return Finding("warning", f"could not probe {subject}: {reply.detail}")
    words = reply.detail if isinstance(reply, Failure) else reply.value
    return Finding("problem", f'the probe of {subject} said "{words}", so {_CONSEQUENCE}')
