"""Talking to an agent from this machine: the terminal chat, and the protocol under it."""

import shlex
import sys
from typing import Annotated

import typer

from postgate.cli.options import ERROR, Config, asynchronous, settings_from
from postgate.domain.errors import PostgateError
from postgate.signals import Signals

commands = typer.Typer()

Demo = Annotated[bool, typer.Option("--demo", help="Use a scripted agent. Needs no settings.")]


@commands.command()
@asynchronous
async def chat(
    session: Annotated[
        str, typer.Argument(metavar="[ID]", help="The session to resume, or its title.")
    ] = "",
    resume: Annotated[
        bool, typer.Option("--resume", help="Go on with session ID, or else with the latest.")
    ] = False,
    listing: Annotated[bool, typer.Option("--list", help="List the sessions and exit.")] = False,
    agent: Annotated[
        str, typer.Option(metavar="NAME", help="The agent of a new session. Default: the first.")
    ] = "",
    demo: Demo = False,
    config: Config = None,
) -> None:
    """Talk to an agent in this terminal."""
    from postgate.adapters.rpc.client import Disconnected
    from postgate.adapters.rpc.terminal.chat import converse, list_sessions
    from postgate.store.embedded import make_home

    options = ["--demo"] * demo + ([f"--config={config}"] if config else [])
    resume = resume or bool(session)
    try:
        if listing:
            return await list_sessions(options)
        if resume and agent:
            raise PostgateError("--agent is for a new session. In a resumed one, send /agent NAME.")
        if not (sys.stdin.isatty() and sys.stdout.isatty()):
            raise PostgateError("`postgate chat` needs a terminal. Programs use `postgate rpc`.")
        make_home(home := settings_from(config).home)
        id = await converse(options, home / "chat-history", session if resume else None, agent)
    except Disconnected as error:
        if not error.explained:
            raise
        raise typer.Exit(ERROR) from None
    return typer.echo(f"To go on later: postgate chat {shlex.join([*options, '--resume', id])}")


@commands.command()
def rpc(demo: Demo = False, config: Config = None) -> None:
    """Speak JSON-RPC on standard input and output."""
    signals = Signals()  # before the imports, which take a while
    from postgate import serving_rpc

    serving_rpc.serve(config, signals, demo=demo)
