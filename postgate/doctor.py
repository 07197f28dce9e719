"""Checks that name what stands between the settings and a first reply."""

from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from ipaddress import ip_address
from typing import NamedTuple

import anyio

from postgate import migrations
from postgate.adapters.registry import agent_class, platform_class
from postgate.domain.errors import Misconfigured
from postgate.domain.platform import CanDiagnose, CanReceiveWebhooks, Finding, Platform
from postgate.domain.policy import EVERYONE, AgentSettings, ChannelSettings
from postgate.masking import masker
from postgate.outbox.breaker import explain
from postgate.projections.health import old_transaction
from postgate.settings import HttpSettings, Settings
from postgate.settings.location import locator
from postgate.settings.model import CallbackSettings
from postgate.store import schema
from postgate.store.database import Database

TIMEOUT_S = 20.0  # for each subject; all are checked at once
CLOSE_TIMEOUT_S = 2.0
NO_CHANNELS = (
    "No channels are configured. Run `postgate init` to set one up, "
    "or `postgate run --demo` to try postgate in a browser."
)
# Where a platform can also receive another way, one of these settings chooses the webhook.
_WEBHOOK_SWITCHES = ("webhook_url", "webhook", "signing_secret")


class Check(NamedTuple):
    subject: str
    level: str
    text: str


async def examine(settings: Settings, addresses: Sequence[str]) -> list[Check]:
    """Only the chats in `addresses`, each CHANNEL:CHAT, may be posted to."""
    chats = dict(_address(each, settings) for each in addresses)
    subjects = {"settings": _settings(settings), "database": _database(settings)}
    for name, channel in settings.channels.items():
        subjects[f"channel {name}"] = _channel(name, channel, settings.http, chats.get(name))
    for name, agent in settings.agents.items():
        subjects[f"agent {name}"] = _agent(agent)
    for name, callback in settings.callbacks.items():
        subjects[f"callback {name}"] = _callback(callback)
    found: dict[str, list[Finding]] = {subject: [] for subject in subjects}
    async with anyio.create_task_group() as tasks:
        for subject, findings in subjects.items():
            tasks.start_soon(_collect, findings, found[subject])
    mask = masker(settings.secrets())
    return [Check(name, level, mask(text)) for name in found for level, text in found[name]]


def _address(address: str, settings: Settings) -> tuple[str, str]:
    channel, _, chat = address.partition(":")
    if not chat or channel not in settings.channels:
        names = ", ".join(settings.channels) or "none"
        raise Misconfigured(f"--chat takes CHANNEL:CHAT. The channels are: {names}.")
    return channel, chat


async def _collect(findings: AsyncIterator[Finding], into: list[Finding]) -> None:
    try:
        with anyio.fail_after(TIMEOUT_S):
            async for finding in findings:
                into.append(finding)
    except Exception as error:
        into.append(Finding("problem", explain(error)))


async def _settings(settings: Settings) -> AsyncIterator[Finding]:
    yield Finding("ok", "valid") if settings.channels else Finding("problem", NO_CHANNELS)


async def _database(settings: Settings) -> AsyncIterator[Finding]:
    """It changes no schema, so that it is safe to run before an upgrade."""
    locate = locator(settings)
    await anyio.to_thread.run_sync(locate, abandon_on_cancel=True)
    database = Database(locate, connections=1)
    try:
        current, newest = await schema.current_revision(database), migrations.newest_revision()
        which = "it answers" if settings.database_url else f"embedded, under {settings.home}"
        if current == newest:
            await schema.require_privileges(database)
            yield Finding("ok", f"{which}; the schema is up to date")
        elif current and current > newest:
            yield Finding("problem", f"schema {current} is newer than this postgate's {newest}")
        else:
            yield Finding("ok", f"{which}; `postgate run` will bring the schema up to date")
        if transaction := await old_transaction(database):
            yield Finding("warning", transaction.warning)
    finally:
        await database.aclose()


async def _channel(
    name: str, settings: ChannelSettings, http: HttpSettings, chat: str | None
) -> AsyncIterator[Finding]:
    platform = platform_class(settings.platform)(settings)
    try:
        yield Finding("ok", (await platform.identify()).name)
        if finding := _access(settings):
            yield finding
        if _by_webhook(platform, settings) and not _is_public(settings, http):
            yield Finding(
                "warning",
                f"it receives by webhook, but HTTP listens only on {http.host}. Forward a public "
                f"address to /hooks/{name}, and name its host in http.allowed_hosts",
            )
        if isinstance(platform, CanDiagnose):
            for finding in await platform.diagnose(chat):
                yield finding
    finally:
        with anyio.move_on_after(CLOSE_TIMEOUT_S, shield=True):
            await platform.aclose()


def _access(settings: ChannelSettings) -> Finding | None:
    if settings.allow or settings.admins or settings.approvers:
        is_open = EVERYONE in settings.allow and "allow" in settings.model_fields_set
        return Finding("warning", "anyone who finds the bot can use its agent") if is_open else None
    if settings.pairing:
        return Finding(
            "warning",
            "`allow` is empty: write to the bot, then run `postgate pair approve CODE`",
        )
    return Finding("problem", "`allow` is empty and pairing is off, so nobody can use the bot")


def _by_webhook(platform: Platform, settings: ChannelSettings) -> bool:
    switches = [getattr(settings, name) for name in _WEBHOOK_SWITCHES if hasattr(settings, name)]
    return isinstance(platform, CanReceiveWebhooks) and (any(switches) or not switches)


def _is_public(settings: ChannelSettings, http: HttpSettings) -> bool:
    if http.allowed_hosts or getattr(settings, "webhook_url", None):
        return True
    with suppress(ValueError):
        return not ip_address(http.host).is_loopback
    return http.host != "localhost"


async def _agent(settings: AgentSettings) -> AsyncIterator[Finding]:
    agent = agent_class(settings.kind)(settings)
    try:
        yield Finding("ok", await agent.check())
    finally:
        with anyio.move_on_after(CLOSE_TIMEOUT_S, shield=True):
            await agent.aclose()


async def _callback(settings: CallbackSettings) -> AsyncIterator[Finding]:
    """It only connects, since the receiver would take any request for an event."""
    from postgate.adapters.http import proxy_for  # slow to import

    host, port = (settings.url.host or "").strip("[]"), settings.url.port or 0
    if proxy_for(settings.url.scheme, host):
        yield Finding("warning", f"{host} is behind a proxy, and was not checked")
        return
    try:
        await (await anyio.connect_tcp(host, port)).aclose()
    except OSError:
        yield Finding("problem", f"cannot connect to {host}, port {port}")
    else:
        events = ", ".join(settings.events) or "nothing"
        yield Finding("ok", f"{host} takes connections on port {port}, and is told of: {events}")
