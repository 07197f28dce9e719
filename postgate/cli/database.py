"""The schema and the embedded server."""

from typing import Annotated

import typer

from postgate.cli.options import Config, asynchronous, group, operator, settings_from

commands = typer.Typer()
db = group("Manage the embedded Postgres.")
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
