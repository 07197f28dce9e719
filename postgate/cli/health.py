"""`postgate doctor` and `postgate status`."""

from typing import TYPE_CHECKING, Annotated

import typer

from postgate.cli.options import NO, Config, Json, asynchronous, settings_from
from postgate.domain.errors import Misconfigured, PostgateError

if TYPE_CHECKING:
    from postgate.projections.health import ChannelHealth, Health
    from postgate.settings import Settings

commands = typer.Typer()


@commands.command()
@asynchronous
async def doctor(
    chat: Annotated[
        list[str] | None,
        typer.Option("--chat", metavar="CHANNEL:CHAT", help="Also run the checks that post, here."),
    ] = None,
    json: Json = False,
    config: Config = None,
) -> None:
    """Check the settings, database, channels and agents. Exit 1 on a problem."""
    from postgate.cli.output import marked, safe, say, say_json
    from postgate.doctor import Check, examine

    try:
        settings = settings_from(config, adapters=True)
    except Misconfigured as error:
        checks = [Check("settings", "problem", str(error))]
    else:
        checks = await examine(settings, chat or [])
    width = max(len(check.subject) for check in checks)
    for check in checks:
        if json:
            say_json(check._asdict())
            continue
        first, *rest = check.text.split("\n")
        say(marked(check.level), " " * (9 - len(check.level)), f"{check.subject:{width}}  {first}")
        for line in rest:
            say(" " * (width + 11), safe(line))
    raise typer.Exit(NO if any(check.level == "problem" for check in checks) else 0)


@commands.command()
@asynchronous
async def status(
    link: Annotated[
        bool, typer.Option("--link", help="Print only the web link, which holds the token.")
    ] = False,
    json: Json = False,
    config: Config = None,
) -> None:
    """Replicas, channels, pauses, flood waits and the backlog."""
    from postgate.app import open_database
    from postgate.cli.output import say_json
    from postgate.projections.health import health

    settings = settings_from(config)
    async with open_database(settings) as database:
        found = await health(database, None)
    if link:
        typer.echo(_link(settings, found))
    else:
        (say_json if json else _show)(found)


def _link(settings: "Settings", health: "Health") -> str:
    from postgate.adapters.web.auth import http_token
    from postgate.adapters.web.site import sign_in_link

    serving = [each.status for each in health.replicas if each.alive and each.status.url]
    if not serving:
        raise PostgateError("No gateway is running. Start one with `postgate run`.")
    with_agents = max(serving, key=lambda status: bool(status.agents))
    return sign_in_link(with_agents.url, http_token(settings))


def _show(health: "Health") -> None:
    from postgate.cli.output import counted, marked, plain, say, table
    from postgate.projections.verdict import reason_of
    from postgate.projections.views import spoken

    if not any(replica.alive for replica in health.replicas):
        say(plain("No gateway is running.", "red"), " Start one with `postgate run`.")
    for replica in health.replicas:
        state = f"up since {spoken(replica.started_at)}" if replica.alive else "not answering"
        say(f"Replica {replica.name}: {state}", replica.status.url and f", {replica.status.url}")
        for agent, trouble in replica.status.agents.items():
            if trouble and replica.alive:
                say(f"  Agent {agent}: ", plain(trouble, "red"))
    if health.channels:
        say()
        table(("channel", "receiving", "sending", ""), map(_channel_row, health.channels))
    say()
    for wait in health.flood_waits:
        place = f"{wait.channel}:{wait.chat}" if wait.chat else f"all of {wait.channel}"
        say(plain("Flood control", "yellow"), f" in {place} until {spoken(wait.until)}")
    backlog = health.backlog
    states = ", ".join(f"{count:,} {state}" for state, count in sorted(backlog.posts.items()))
    say(
        f"Backlog: {counted(sum(backlog.posts.values()), 'post')}{states and f' ({states})'}, "
        f"{counted(backlog.running_turns, 'running turn')}, "
        f"{counted(backlog.waiting_messages, 'waiting message')}"
    )
    if post := health.oldest_undelivered:
        which = f"{post.id} in {post.channel}:{post.chat}, from {spoken(post.opened_at)}"
        say(f"Oldest undelivered answer: {which}; ", marked(post.state), f": {reason_of(post)}")
    if health.old_transaction:
        say(plain(health.old_transaction.warning, "yellow"))


def _channel_row(channel: "ChannelHealth") -> tuple[str, ...]:
    from postgate.projections.views import spoken

    sending = "yes" if channel.sending else "no"
    if channel.paused_at:
        sending = f"paused since {spoken(channel.paused_at)}"
    return channel.name, "yes" if channel.receiving else "no", sending, channel.trouble
