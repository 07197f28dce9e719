"""What `postgate doctor` checks of a bot. Nothing is posted."""

from functools import reduce
from operator import or_

from postgate.adapters.platforms.discord.api import APPLICATION, CHANNEL, GATEWAY, ROLES, Api
from postgate.adapters.platforms.discord.gateway import RESERVED_STARTS
from postgate.adapters.platforms.discord.payloads import (
    THREADS,
    Application,
    Channel,
    GatewayInfo,
    Guild,
    Member,
    Role,
    StartLimit,
)
from postgate.adapters.platforms.discord.settings import DiscordSettings
from postgate.adapters.platforms.shared.calls import Failed
from postgate.domain.platform import Finding

ADMINISTRATOR = 1 << 3
PERMISSIONS = {
    "View Channels": 1 << 10,
    "Send Messages": 1 << 11,
    "Attach Files": 1 << 15,
    "Read Message History": 1 << 16,
    "Send Messages in Threads": 1 << 38,
}


async def diagnose(api: Api, settings: DiscordSettings, me: str, chat: str | None) -> list[Finding]:
    application = await api.get(Application, APPLICATION)
    gateway = await api.get(GatewayInfo, GATEWAY)
    guilds = await api.get(list[Guild], "/users/@me/guilds")
    findings = [_intent(application, settings), _budget(gateway.session_start_limit)]
    if application.interactions_endpoint_url:
        text = "buttons and commands go to the application's Interactions Endpoint URL; remove it"
        findings.append(Finding("problem", text))
    if not guilds:
        invitation = (
            f"https://discord.com/oauth2/authorize?client_id={application.id}"
            f"&scope=bot&permissions={sum(PERMISSIONS.values())}"
        )
        findings.append(Finding("warning", f"the bot is in no server; add it at {invitation}"))
    for guild in guilds:
        # A channel may grant what the server's roles do not.
        if missing := _missing(int(guild.permissions)):
            findings.append(Finding("warning", f"in {guild.name!r} the bot lacks {missing}"))
    if chat is not None:
        findings.append(await _in_chat(api, me, chat))
    return findings


def _intent(application: Application, settings: DiscordSettings) -> Finding:
    if application.may_read_content:
        return Finding("ok", "the Message Content intent is on")
    return Finding(
        "problem" if settings.groups == "all" else "ok",
        "the Message Content intent is off, so in servers the bot can read only messages that "
        "mention it (the Bot page of the Developer Portal changes that)",
    )


def _budget(limit: StartLimit) -> Finding:
    text = f"{limit.remaining} of the day's {limit.total} session starts are left"
    if limit.remaining <= RESERVED_STARTS:
        return Finding("problem", f"{text}; postgate starts none until they are renewed")
    if limit.remaining < limit.total / 2:
        return Finding("warning", f"{text}; a program with this token keeps reconnecting")
    return Finding("ok", text)


async def _in_chat(api: Api, me: str, chat: str) -> Finding:
    try:
        channel = await api.get(Channel, CHANNEL, chat)
        if channel.type in THREADS and channel.parent_id:
            channel = await api.get(Channel, CHANNEL, channel.parent_id)
    except Failed as failed:
        if not failed.for_good:
            raise
        return Finding("problem", f"chat {chat} is no channel, or needs View Channels: {failed}")
    if guild := channel.guild_id:
        roles = await api.get(list[Role], ROLES, guild)
        member = await api.get(Member, "/guilds/{}/members/{}", guild, me)
        if missing := _missing(_granted(channel, roles, [{guild}, set(member.roles), {me}])):
            return Finding("problem", f"in chat {chat} the bot lacks {missing}")
    return Finding("ok", f"the bot has every permission that it needs in chat {chat}")


def _granted(channel: Channel, roles: list[Role], layers: list[set[str]]) -> int:
    """Each layer's overwrites beat those before: everyone's, the bot's roles', then its own."""
    held = set().union(*layers)
    granted = reduce(or_, (int(role.permissions) for role in roles if role.id in held), 0)
    for layer in layers:
        overwrites = [each for each in channel.permission_overwrites if each.id in layer]
        granted &= ~reduce(or_, (int(each.deny) for each in overwrites), 0) | ADMINISTRATOR
        granted |= reduce(or_, (int(each.allow) for each in overwrites), 0)
    return granted


def _missing(granted: int) -> str:
    if granted & ADMINISTRATOR:
        return ""
    return ", ".join(name for name, bit in PERMISSIONS.items() if not granted & bit)
