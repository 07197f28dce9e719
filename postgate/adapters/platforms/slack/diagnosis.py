"""What `postgate doctor` checks of a Slack app."""

import secrets
import time
from typing import TYPE_CHECKING

from postgate.adapters.platforms.shared.calls import Failure
from postgate.adapters.platforms.slack import socket_mode
from postgate.adapters.platforms.slack.api import Api
from postgate.adapters.platforms.slack.settings import SlackSettings
from postgate.domain.content import Content
from postgate.domain.errors import PostgateError
from postgate.domain.outcomes import Accepted, Throttled
from postgate.domain.platform import Destination, Finding, Search

if TYPE_CHECKING:
    from postgate.adapters.platforms.slack.adapter import Slack

_CHATS = {
    "im": "direct messages",
    "channels": "public channels",
    "groups": "private channels",
    "mpim": "group messages",
}
# Each scope, and what the bot cannot do without it.
SCOPES = {
    "chat:write": "write",
    **{f"{kind}:history": f"hear or search {name}" for kind, name in _CHATS.items()},
    **{f"{kind}:read": f"catch up on {name} after downtime" for kind, name in _CHATS.items()},
    "commands": "offer /postgate",
    "files:read": "read files and voice clips",
    "files:write": "send files",
}
_ESSENTIAL = ("chat:write", "im:history")


def scopes(granted: frozenset[str] | None) -> list[Finding]:
    if granted is None:
        return [Finding("warning", "the server did not say which scopes the token has")]
    return [
        Finding(
            "problem" if scope in _ESSENTIAL else "warning",
            f"the scope {scope} is missing, so the bot cannot {use}; add it and reinstall the app",
        )
        for scope, use in SCOPES.items()
        if scope not in granted
    ] or [Finding("ok", "the token has every scope that postgate uses")]


def expiry(settings: SlackSettings) -> list[Finding]:
    if settings.token and settings.token.get_secret_value().startswith("xoxe."):
        return [Finding("problem", "this token expires within 12 hours; use token_file")]
    return []


async def receiving(api: Api, settings: SlackSettings) -> Finding:
    if not settings.app_token:
        return Finding("ok", "receiving by the Events API; Slack checks the request URL itself")
    try:
        # Connecting would take a share of the events away from a running gateway.
        await socket_mode.address(api, settings.app_token, settings.ping_s)
    except PostgateError as error:
        return Finding("problem", f"app_token cannot open a socket: {error}")
    return Finding("ok", "receiving by Socket Mode")


async def read_back(slack: "Slack", chat: str) -> list[Finding]:
    to, key, began_at = Destination(chat), secrets.token_hex(12), time.time()
    content = Content("postgate doctor: checking that a message can be read back")
    posted = await slack.create(to, content, key)
    if not isinstance(posted, Accepted):
        return [Finding("problem", f"cannot post to {chat}: {_why(posted)}")]
    search = Search(to=to, key=key, content=content, began_at=began_at, sightings=())
    looked = await slack.find(search)
    findings = [
        Finding("ok", "a send whose reply is lost can be found")
        if looked.copies
        else Finding("problem", f"a lost send cannot be found: {looked.detail or 'no key is kept'}")
    ]
    if not isinstance(deleted := await slack.delete(to, posted.message_id, key), Accepted):
        findings.append(Finding("warning", f"cannot delete the test message: {_why(deleted)}"))
    return findings


def _why(outcome: Failure) -> str:
    return "rate limited" if isinstance(outcome, Throttled) else outcome.detail
