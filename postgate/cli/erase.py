"""`erase`: for a sender, a conversation or a tenant."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from postgate.cli.options import Config, Json, asynchronous, group, operator, option, settings_from
from postgate.domain.errors import PostgateError

if TYPE_CHECKING:
    from postgate.gateway.erasure import Target

commands = typer.Typer()
erase = group("Delete what was said, for good. Ids and outcomes stay.")
commands.add_typer(erase, name="erase")

Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]


@erase.command()
def sender(
    address: Annotated[str, typer.Argument(metavar="CHANNEL:SENDER")],
    yes: Yes = False,
    json: Json = False,
    config: Config = None,
) -> None:
    """A person's own chats, and in groups their messages and the answers to them."""
    from postgate.gateway.erasure import Sender

    _erase(Sender(*_split(address, "SENDER")), config, yes=yes, json=json)


@erase.command()
def conversation(
    address: Annotated[str, typer.Argument(metavar="CHANNEL:CHAT")],
    thread: Annotated[str | None, option("thread", "ID", "Only this thread.")] = None,
    yes: Yes = False,
    json: Json = False,
    config: Config = None,
) -> None:
    """Everything in a chat, or in one of its threads."""
    from postgate.gateway.erasure import Conversation

    _erase(Conversation(*_split(address, "CHAT"), thread), config, yes=yes, json=json)


@erase.command()
def tenant(name: str, yes: Yes = False, json: Json = False, config: Config = None) -> None:
    """Everything in every chat of a tenant."""
    from postgate.gateway.erasure import Tenant

    _erase(Tenant(name), config, yes=yes, json=json)


def _split(address: str, second: str) -> tuple[str, str]:
    channel, _, id = address.partition(":")
    if not (channel and id):
        raise PostgateError(f"The address must look like CHANNEL:{second}.")
    return channel, id


def _erase(target: "Target", config: Path | None, *, yes: bool, json: bool) -> None:
    if not yes:
        if not sys.stdin.isatty():
            raise PostgateError(f"Erasing {target} cannot be undone. Add --yes to go ahead.")
        typer.confirm(f"Erase {target}? This cannot be undone.", abort=True, err=True)
    _run(target, config, json=json)


@asynchronous
async def _run(target: "Target", config: Path | None, *, json: bool) -> None:
    from postgate.app import open_log
    from postgate.cli.output import counted, progress_bar, say, say_json
    from postgate.gateway import erasure

    async with open_log(settings_from(config)) as log:
        with progress_bar("Going through events") as progress:
            erased = await erasure.erase(log, None, target, operator(), progress)
    if json:
        say_json(erased)
        return
    what = f"{counted(erased.texts, 'text')} and {counted(erased.files, 'file')}"
    say(f"Erased {target}: {what} in {counted(erased.chats, 'chat')}.")
    for verb, count, noun in (
        ("Stopped", erased.stopped_turns, "running turn"),
        ("Cancelled", erased.cancelled_posts, "undelivered post"),
        ("Revoked", erased.pairings, "pairing"),
    ):
        if count:
            say(f"{verb} {counted(count, noun)}.")
