"""The commands that keep running."""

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
    from postgate import serving

    serving.serve(config, signals, demo=demo, intake=intake, worker=worker)
