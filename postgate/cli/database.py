"""The schema and the embedded server."""

from typing import Annotated

import typer

from postgate.cli import backups
from postgate.cli.options import Config, asynchronous, group, operator, settings_from
from postgate.domain.errors import Misconfigured

commands = typer.Typer()
db = group("Back up, restore or move the database, and stop the embedded Postgres.")
db.add_typer(backups.commands)
commands.add_typer(db, name="db")


@commands.command()
@asynchronous
async def migrate(
    sql: Annotated[
        bool, typer.Option("--sql", help="Print the SQL for an empty database instead.")
    ] = False,
    config: Config = None,
) -> None:
    """Create or upgrade the schema."""
    from postgate import migrations
    from postgate.app import open_database
    from postgate.store import schema

    if sql:
        typer.echo(schema.upgrade_sql(), nl=False)
        return
    async with open_database(settings_from(config)):
        typer.echo(f"The schema is up to date (revision {migrations.newest_revision()}).")


@commands.command()
@asynchronous
async def rebuild(config: Config = None) -> None:
    """Recreate every projection from the events. Gateways may keep running."""
    from postgate.app import open_log
    from postgate.cli.output import counted, progress_bar
    from postgate.projections.rebuild import rebuild

    async with open_log(settings_from(config)) as log:
        with progress_bar("Replaying events") as progress:
            count = await rebuild(log, operator(), progress)
    typer.echo(f"Rebuilt the projections of {counted(count, 'stream')}.")


@commands.command()
@asynchronous
async def prune(config: Config = None) -> None:
    """Remove what is older than retention_days now. Running gateways do so every hour."""
    from postgate.app import open_database, retention_of
    from postgate.cli.output import counted, progress_bar

    settings = settings_from(config)
    if not (retention := retention_of(settings)):
        raise Misconfigured("Everything is kept. Set retention_days to have old turns removed.")
    async with open_database(settings) as database:
        with progress_bar("Going through chats") as progress:
            removed = await retention.apply(database, progress)
    typer.echo(f"Removed {counted(removed.turns, 'turn')} and {counted(removed.posts, 'post')}.")


@db.command()
def stop(config: Config = None) -> None:
    """Shut it down. Any command that needs it starts it again."""
    from postgate.store import embedded

    settings = settings_from(config)
    stopped = embedded.stop(settings.home, settings.postgres_bin)
    typer.echo(
        f"The embedded Postgres under {settings.home} "
        + ("has stopped." if stopped else "is not running.")
    )
