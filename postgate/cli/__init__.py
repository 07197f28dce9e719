"""The command line. It parses and prints; the work is done elsewhere.

Each module holds a group of commands, and imports what they need only when one runs.
"""

import logging
import sys

import typer

from postgate.cli import audit, database, erase, health, pair, send, serve, sessions, setup, verbs
from postgate.cli.options import ERROR, group
from postgate.domain.errors import PostgateError

app = group("A gateway between chat platforms and AI agents that shows every answer once.")
for module in (setup, serve, sessions, health, send, audit, verbs, erase, pair, database):
    app.add_typer(module.commands)


def main() -> None:
    try:
        app(prog_name="postgate")
    except PostgateError as error:
        typer.echo(error, err=True)
        sys.exit(ERROR)
    except Exception:  # Python's own exit code would read as "not delivered"
        logging.getLogger(__name__).exception("This is a fault in postgate.")
        sys.exit(ERROR)
