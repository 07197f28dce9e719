"""`postgate audit`: what happened, and whether it was delivered."""

import sys
from contextlib import nullcontext
from enum import StrEnum
from typing import Annotated

import typer

from postgate.cli import selecting as by
from postgate.cli.options import NO, Config, Json, asynchronous, group, reading

LISTED = 50
POLL_S = 0.3

commands = typer.Typer()
audit = group("Ask what happened, and whether it was delivered.")
commands.add_typer(audit, name="audit")

Id = Annotated[
    str,
    typer.Argument(
        metavar="ID",
        help="A turn's or post's id, its first characters, or a platform's message id.",
    ),
]


class Exported(StrEnum):
    posts = "posts"
    turns = "turns"
    attempts = "attempts"


class Format(StrEnum):
    csv = "csv"
    jsonl = "jsonl"


@audit.command()
@asynchronous
async def delivered(
    id: Id,
    channel: by.Channel = None,
    chat: by.Chat = None,
    json: Json = False,
    config: Config = None,
) -> None:
    """Say whether the answer was delivered. Exit 0 if so; 1, with the reason, if not."""
    from postgate.cli import output, reports
    from postgate.projections import finding, verdict

    async with reading(config) as database:
        found = await finding.resolve(database, None, id, channel=channel, chat=chat)
        answer = await verdict.delivered(database, None, found)
    (output.say_json if json else reports.verdict)(answer)
    raise typer.Exit(0 if answer.delivered else NO)


@audit.command()
@asynchronous
async def timeline(
    id: Id,
    channel: by.Channel = None,
    chat: by.Chat = None,
    json: Json = False,
    config: Config = None,
) -> None:
    """Tell one turn. From its messages through every attempt to the verdict."""
    from postgate.cli import output, reports
    from postgate.projections import finding, timeline

    async with reading(config) as database:
        found = await finding.resolve(database, None, id, channel=channel, chat=chat)
        story = await timeline.timeline(database, None, found)
    (output.say_json if json else reports.timeline)(story)


@audit.command("list")
@asynchronous
async def list_(
    turns: Annotated[bool, typer.Option("--turns", help="List turns, not posts.")] = False,
    state: by.State = None,
    kind: by.Kind = None,
    outcome: by.Outcome = None,
    channel: by.Channel = None,
    chat: by.Chat = None,
    sender: by.Sender = None,
    since: by.Since = None,
    until: by.Until = None,
    text: by.Words = None,
    limit: Annotated[
        int | None, typer.Option("--limit", "-n", min=1, help="Default: 50, or all with --json.")
    ] = None,
    json: Json = False,
    config: Config = None,
) -> None:
    """Posts or turns, newest first."""
    from postgate.cli import output, reports
    from postgate.projections import listing
    from postgate.projections.views import PostInfo, TurnInfo

    where = by.filter_of(channel, chat, sender, since, until, text, state, kind, outcome)
    source = listing.turns if turns or outcome else listing.posts
    room = limit or (sys.maxsize if json else LISTED)
    rows: list[PostInfo | TurnInfo] = []
    async with reading(config) as database:
        async for page in source.pages(database, None, where, size=min(room + 1, listing.MAX_PAGE)):
            for row in page[:room]:
                (output.say_json if json else rows.append)(row)
            if (room := room - len(page)) < 0:
                break
    if not json:
        reports.listed(rows, more=room < 0)


@audit.command()
@asynchronous
async def stats(
    channel: by.Channel = None,
    chat: by.Chat = None,
    sender: by.Sender = None,
    since: by.Since = "24h",
    until: by.Until = None,
    json: Json = False,
    config: Config = None,
) -> None:
    """Counts and latency over a period."""
    from postgate.cli import output, reports
    from postgate.projections import stats

    where = by.filter_of(channel, chat, sender, since, until)
    async with reading(config) as database:
        found = await stats.stats(database, None, where)
    (output.say_json if json else reports.stats)(found)


@audit.command()
@asynchronous
async def tail(
    channel: by.Channel = None, chat: by.Chat = None, json: Json = False, config: Config = None
) -> None:
    """Follow events as they are committed."""
    import anyio

    from postgate.cli import output, reports
    from postgate.projections.tail import Tail

    async with reading(config) as database:
        following = Tail(database, None, channel=channel, chat=chat)

        async def show_news() -> None:
            async for happening in following.poll():
                (output.say_json if json else reports.happening)(happening)

        await show_news()
        typer.echo("Waiting for events. Ctrl+C ends it.", err=True)
        while True:
            await anyio.sleep(POLL_S)
            await database.insist(show_news)


@audit.command()
@asynchronous
async def export(
    what: Annotated[Exported, typer.Argument()] = Exported.posts,
    format: Annotated[Format, typer.Option("--format")] = Format.csv,
    state: by.State = None,
    kind: by.Kind = None,
    outcome: by.Outcome = None,
    channel: by.Channel = None,
    chat: by.Chat = None,
    sender: by.Sender = None,
    since: by.Since = None,
    until: by.Until = None,
    text: by.Words = None,
    json: Annotated[bool, typer.Option("--json", help="The same as --format jsonl.")] = False,
    config: Config = None,
) -> None:
    """Write CSV or JSON Lines to standard output, oldest first."""
    from postgate.cli.output import progress_bar
    from postgate.projections import export

    where = by.filter_of(channel, chat, sender, since, until, text, state, kind, outcome)
    async with reading(config) as database:
        pieces = export.export(database, None, what.value, where, "jsonl" if json else format.value)
        # On a terminal, the rows themselves show that it is moving.
        with nullcontext() if sys.stdout.isatty() else progress_bar("Lines written") as progress:
            lines = 0
            async for piece in pieces:
                typer.echo(piece.encode(), nl=False)
                if progress:
                    progress(lines := lines + piece.count("\n"), None)
