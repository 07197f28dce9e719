"""Run the benchmarks, alone on the machine, and print one table."""

import argparse
import os
import platform
from importlib.metadata import version

from benchmarks.posts import PEERS
from benchmarks.rig import open_rig
from benchmarks.sections import SECTIONS
from benchmarks.table import HEADING, Table
from tests.postgres import query

parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
parser.add_argument("sections", nargs="*", help=f"of {', '.join(SECTIONS)}; all by default")
parser.add_argument("--rounds", type=int, default=3)
arguments = parser.parse_args()
if unknown := set(arguments.sections) - set(SECTIONS):
    parser.error(f"there is no section {', '.join(unknown)}")

with open_rig() as rig:
    [(postgres, fsync)] = query(
        rig.postgres, "SELECT current_setting('server_version'), current_setting('fsync')"
    )
    libraries = ", ".join(f"{name} {version(name)}" for name in ("aiohttp", "pyreqwest", *PEERS))
    print(
        f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}, "
        f"Postgres {postgres.split()[0]} with fsync {fsync}, {libraries}.\n"
        f"Medians of {arguments.rounds} alternating runs, with their ranges.\n\n{HEADING}"
    )
    for name in arguments.sections or SECTIONS:
        SECTIONS[name](Table(arguments.rounds), rig)
