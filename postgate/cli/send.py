"""`postgate send`: a message that nobody asked for."""

import re
import sys
from collections.abc import AsyncIterator
from datetime import datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from postgate.cli.options import NO, Config, Json, asynchronous, option, settings_from
from postgate.domain.errors import PostgateError

if TYPE_CHECKING:
    from postgate.gateway.client import NewFile

MAX_INPUT_BYTES = 4 * 2**20  # more than the longest text can take
_DELAY = re.compile(r"(?:in |\+)?(\d+(?:\.\d+)?) ?([smhd])")
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days"}

commands = typer.Typer()


@commands.command()
@asynchronous
async def send(
    address: Annotated[str, typer.Argument(metavar="CHANNEL:CHAT", help="Such as tg:12345.")],
    text: Annotated[
        str, typer.Argument(metavar="TEXT", help="Markdown. - reads standard input.")
    ] = "",
    thread: Annotated[str, option("thread", "ID", "A thread or topic of the chat.")] = "",
    key: Annotated[str | None, option("key", "KEY", "Under one key, it is sent once.")] = None,
    at: Annotated[str | None, option("at", "TIME", "10m, 14:30 or 2030-01-31T09:00Z.")] = None,
    file: Annotated[list[Path] | None, option("file", "PATH", "Attach it; may repeat.")] = None,
    revise: Annotated[str | None, option("revise", "ID", "Edit this earlier message.")] = None,
    wait: Annotated[bool, typer.Option("--wait", help="Exit 0 if delivered, 1 if not.")] = False,
    wait_s: Annotated[int, option("timeout", "SECONDS", "The longest that --wait waits.")] = 300,
    json: Json = False,
    config: Config = None,
) -> None:
    """Send a message, and print its id. A running gateway delivers it."""
    from postgate.app import open_database
    from postgate.cli.output import safe, say_json
    from postgate.gateway.client import Client
    from postgate.store.requests import record_channels

    if revise and (thread or at or file):
        raise PostgateError("--revise changes only the text: no --thread, --at or --file.")
    text = _standard_input() if text == "-" else text
    due, files = _time(at) if at is not None else None, [_attached(path) for path in file or ()]
    settings = settings_from(config, adapters=True)
    async with open_database(settings, connections=2) as database, Client.using(database) as client:
        await record_channels(database, settings.channels, overwrite=False)
        if revise:
            id = await client.revise(revise, text, key=key, to=address)
        else:
            id = await client.send(address, text, key=key, thread=thread, at=due, files=files)
        if not json:
            print(id, flush=True)
        verdict = await client.verdict(id, wait_s=wait_s if wait else 0)
    if json:
        say_json(verdict)
    if wait and not verdict.delivered:
        print(safe(verdict.summary), file=sys.stderr)
        raise typer.Exit(NO)


def _standard_input() -> str:
    data = sys.stdin.buffer.read(MAX_INPUT_BYTES + 1)
    if len(data) > MAX_INPUT_BYTES:
        raise PostgateError("Standard input is longer than a message may be. Use --file.")
    return data.decode(errors="surrogateescape")


def _time(text: str) -> datetime | timedelta:
    """Local, if it has no zone. A time of day is its next occurrence."""
    try:
        if delay := _DELAY.fullmatch(text):
            return timedelta(**{_UNITS[delay[2]]: float(delay[1])})
        if re.fullmatch(r"\d?\d:\d\d", text):
            now = datetime.now()
            today = datetime.combine(now, datetime.strptime(text, "%H:%M").time())
            return (today if today > now else today + timedelta(days=1)).astimezone()
        return datetime.fromisoformat(text).astimezone()
    except (ValueError, OverflowError):
        raise PostgateError(
            f"{text[:40]!r} is not a time. Write 30s, 10m, 2h, 14:30 or 2030-01-31T09:00Z."
        ) from None


def _attached(path: Path) -> "NewFile":
    import mimetypes

    import anyio

    from postgate.gateway.client import NewFile
    from postgate.store.files import CHUNK_BYTES

    async def pieces() -> AsyncIterator[bytes]:
        try:
            async with await anyio.open_file(path, "rb") as opened:
                while piece := await opened.read(CHUNK_BYTES):
                    yield piece
        except OSError as error:
            raise PostgateError(f"Cannot read {path}: {error.strerror}.") from None

    return NewFile(path.name, pieces(), mimetypes.guess_type(path)[0] or "application/octet-stream")
