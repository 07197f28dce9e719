"""Backup, restore and moving, under `postgate db`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from postgate.cli.options import Config, asynchronous, reading, settings_from
from postgate.domain.errors import PostgateError

if TYPE_CHECKING:
    from postgate.store.backups import Backups

IN_DOUBT = (
    "The next gateway will put the undelivered posts in doubt, "
    "and end the unfinished turns with a notice."
)

commands = typer.Typer()


@commands.command()
def backup(file: Path, config: Config = None) -> None:
    """Write postgate's schema to a new file with pg_dump. Gateways may keep running."""
    from postgate.cli.output import progress_bar, say

    backups = _backups(config)
    with progress_bar("Saving tables") as progress:
        backups.save(file, progress)
    say(f"Wrote {file} ({file.stat().st_size:,} bytes).")


@commands.command()
def restore(
    file: Annotated[Path, typer.Argument(exists=True, dir_okay=False)], config: Config = None
) -> None:
    """Load a backup into a database that has no data of postgate's."""
    from postgate.cli.output import progress_bar, say

    backups = _backups(config)
    with progress_bar("Loading tables") as progress:
        backups.load(file, progress)
    say(f"Restored {file}. {IN_DOUBT}")
    say("If no gateway has run since the backup, run `postgate db moved` first.")


@commands.command()
@asynchronous
async def moved(config: Config = None) -> None:
    """Say that no gateway has run since this copy was made, so that nothing is put in doubt."""
    from postgate.store import origin

    async with reading(config) as database:
        if not await origin.declare_moved(database):
            raise PostgateError("This database is already known to have been restored.")
    typer.echo("Gateways will carry on where this copy ends.")


@commands.command()
@asynchronous
async def restored(config: Config = None) -> None:
    """Say that the server's files were put back from a snapshot, which leaves no trace."""
    from postgate.store import origin

    async with reading(config) as database:
        await origin.declare_restored(database)
    typer.echo(IN_DOUBT)


def _backups(config: Path | None) -> "Backups":
    from postgate.settings.location import locator
    from postgate.store.backups import Backups

    settings = settings_from(config)
    return Backups(locator(settings)(), settings.home, settings.postgres_bin)
