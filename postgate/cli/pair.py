"""`postgate pair`: letting in senders whom the settings do not list."""

from enum import StrEnum
from typing import Annotated

import typer

from postgate.cli.options import (
    Config,
    Json,
    asynchronous,
    group,
    operator,
    reading,
    remember_config,
    settings_from,
)

commands = typer.Typer()
pair = group("List, approve and revoke pairings.")
commands.add_typer(pair, name="pair", no_args_is_help=False)


class Role(StrEnum):
    user = "user"
    approver = "approver"
    admin = "admin"


@pair.callback(invoke_without_command=True)
def list_by_default(context: typer.Context, json: Json = False, config: Config = None) -> None:
    remember_config(config)
    if context.invoked_subcommand is None:
        list_(json, config)


@pair.command("list")
@asynchronous
async def list_(json: Json = False, config: Config = None) -> None:
    """Codes that wait for approval, and senders who were let in."""
    from postgate.cli import output
    from postgate.projections.views import spoken
    from postgate.store import pairings

    async with reading(config) as database:
        rows = await pairings.listing(database, None)
    if json:
        for row in rows:
            output.say_json({str(name): value for name, value in row._asdict().items()})
    elif rows:
        lines = (
            (row.channel, row.sender, "-", f"{row.role}, by {row.approved_by}", row.name)
            if row.role
            else (row.channel, row.sender, row.code, f"until {spoken(row.expires_at)}", row.name)
            for row in rows
        )
        output.table(("channel", "sender", "code", "status", "name"), lines)
    else:
        output.say("Nobody is paired or waiting. A stranger who writes to the bot gets a code.")


@pair.command()
@asynchronous
async def approve(
    code: str, role: Annotated[Role, typer.Option("--role")] = Role.user, config: Config = None
) -> None:
    """Let in the sender who was given this code, and tell them."""
    from postgate.app import open_log
    from postgate.cli.output import say
    from postgate.gateway.verbs import approve_pairing

    async with open_log(settings_from(config)) as log:
        paired = await approve_pairing(log, None, code, role.value, operator())
    say(f"Approved {paired.sender} ({paired.name}) on {paired.channel}, as {paired.role}.")


@pair.command()
@asynchronous
async def revoke(
    address: Annotated[str, typer.Argument(metavar="CHANNEL:SENDER")], config: Config = None
) -> None:
    """Shut a paired sender out again, or refuse their code."""
    from postgate.cli.output import say
    from postgate.domain.text import storable
    from postgate.projections.views import NotFound
    from postgate.store import pairings

    channel, _, sender = storable(address).partition(":")
    async with reading(config) as database:
        if not await pairings.revoke(database, None, channel, sender):
            raise NotFound(f"{address!r} is not paired. Give CHANNEL:SENDER from `postgate pair`.")
    say(f"Revoked {sender} on {channel}.")
