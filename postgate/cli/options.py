"""What all commands share: `--config`, `--json`, exit codes, and running a coroutine."""

import os
from collections.abc import Callable, Coroutine
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ParamSpec

import typer

if TYPE_CHECKING:
    from postgate.settings import Settings

P = ParamSpec("P")

NO = 1  # the command worked, and its answer is no
ERROR = 2

Config = Annotated[
    Path | None,
    typer.Option("--config", "-c", metavar="FILE", help="Settings file. Default: postgate.yaml."),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def group(help: str) -> typer.Typer:
    """Commands under one name, with `--config` accepted before them too."""

    def remember(config: Config = None) -> None:
        if config:
            os.environ["POSTGATE_CONFIG"] = str(config.absolute())

    return typer.Typer(
        help=help,
        callback=remember,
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


def asynchronous(command: Callable[P, Coroutine[Any, Any, None]]) -> Callable[P, None]:
    @wraps(command)
    def run(*args: P.args, **kwargs: P.kwargs) -> None:
        import anyio

        anyio.run(lambda: command(*args, **kwargs))

    return run
