"""`postgate init`."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from postgate.cli.options import Config, option

commands = typer.Typer()


@commands.command()
def init(
    platform: Annotated[str | None, option("platform", "NAME", "telegram, matrix, ...")] = None,
    name: Annotated[
        str | None, option("name", "NAME", "The channel's name. Default: its platform's.")
    ] = None,
    token: Annotated[str | None, option("token", "TOKEN", "The bot's token.")] = None,
    allow: Annotated[
        str | None, option("allow", "IDS", "Sender ids, with commas. Default: pairing only.")
    ] = None,
    channel_settings: Annotated[
        list[str] | None, option("set", "KEY=VALUE", "Any other setting of the channel.")
    ] = None,
    kind: Annotated[str | None, option("kind", "KIND", "The agent's. Default: openai.")] = None,
    base_url: Annotated[str | None, option("base-url", "URL", "The agent's address.")] = None,
    model: Annotated[str | None, option("model", "NAME", "The model's name.")] = None,
    side_effects: Annotated[
        bool | None,
        typer.Option("--side-effects/--bare-model", help="Does the endpoint act, or only write?"),
    ] = None,
    agent_settings: Annotated[
        list[str] | None, option("agent-set", "KEY=VALUE", "Any other setting of the agent.")
    ] = None,
    config: Config = None,
) -> None:
    """Write postgate.yaml for one channel and one agent."""
    from postgate.cli import first_settings
    from postgate.cli.interview import Interview, assignments

    path = config or Path(os.environ.get("POSTGATE_CONFIG") or "postgate.yaml")
    first_settings.require_absent(path)
    interview = Interview(asking=sys.stdin.isatty())
    given = assignments(channel_settings, platform=platform, token=token, allow=allow)
    name, channel = interview.channel(name, given)
    given = assignments(agent_settings, kind=kind, base_url=base_url, model=model)
    agent = interview.agent(given, side_effects)
    written = first_settings.write(path, {"channels": {name: channel}, "agents": {"main": agent}})
    flag = "" if path == Path("postgate.yaml") else f" --config {path}"
    typer.echo(f"Wrote {' and '.join(map(str, written))}.")
    typer.echo(f"Check it with `postgate doctor{flag}`, then start `postgate run{flag}`.")
    if "allow" not in channel and channel["platform"] != "web":
        typer.echo("Write to the bot for a pairing code, and run `postgate pair approve CODE`.")
