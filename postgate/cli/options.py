"""What all commands share: `--config`, `--json`, exit codes, and running a coroutine."""

import os
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ParamSpec

import typer

if TYPE_CHECKING:
    from postgate.settings import Settings
    from postgate.store.database import Database

P = ParamSpec("P")

NO = 1  # the command worked, and its answer is no
ERROR = 2

Config = Annotated[
    Path | None,
    typer.Option("--config", "-c", metavar="FILE", help="Settings file. Default: postgate.yaml."),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def option(name: str, metavar: str, help: str) -> Any:
    return typer.Option(f"--{name}", metavar=metavar, help=help)


def remember_config(config: Config = None) -> None:
    if config:
        os.environ["POSTGATE_CONFIG"] = str(config.absolute())


def group(help: str) -> typer.Typer:
    """Commands under one name, with `--config` accepted before them too."""
    return typer.Typer(
        help=help,
        callback=remember_config,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,  # importing Rich would double the time that --help takes
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )


def settings_from(config: Path | None, *, adapters: bool = False) -> "Settings":
    """For a command that exits soon: only warnings are logged, unless the level is `debug`."""
    from postgate import logs
    from postgate.settings import load_settings

    settings = load_settings(config, adapters=adapters)
    logs.configure(settings, quiet=True)
    return settings


@asynccontextmanager
async def reading(config: Path | None) -> AsyncIterator["Database"]:
    from postgate.app import open_database

    async with open_database(settings_from(config), connections=2) as database:
        yield database


def operator() -> str:
    """Who is recorded as the author of a verb."""
    import getpass

    try:
        return f"cli:{os.environ.get('SUDO_USER') or getpass.getuser()}"
    except (KeyError, OSError):  # a container's user may have no name
        return "cli"


def asynchronous(command: Callable[P, Coroutine[Any, Any, None]]) -> Callable[P, None]:
    @wraps(command)
    def run(*args: P.args, **kwargs: P.kwargs) -> None:
        import anyio

        anyio.run(lambda: command(*args, **kwargs))

    return run
