"""The commands that keep running."""

import sys
from pathlib import Path
from typing import Annotated, NoReturn

import typer

from postgate.cli.options import Config
from postgate.signals import Signals

commands = typer.Typer()


@commands.command()
def run(
    demo: Annotated[
        bool, typer.Option("--demo", help="A web chat with a scripted agent. Needs no settings.")
    ] = False,
    no_worker: Annotated[
        bool, typer.Option("--no-worker", help="Leave sending to `postgate worker`.")
    ] = False,
    config: Config = None,
) -> None:
    """Take messages, run agents and deliver their answers."""
    _serve(config, demo=demo, intake=True, worker=not no_worker)


@commands.command()
def worker(config: Config = None) -> None:
    """Only deliver, beside `postgate run --no-worker`."""
    _serve(config, demo=False, intake=False, worker=True)


def _serve(config: Path | None, *, demo: bool, intake: bool, worker: bool) -> NoReturn:
    signals = Signals()  # before the imports, which take a while
    # httpx would load its own command line, with Rich and Pygments: 8 MB that are never used.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
    from postgate import serving

    serving.serve(config, signals, demo=demo, intake=intake, worker=worker)
