"""The data folder. It appears whole or not at all."""

import logging
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from postgate.domain.errors import Misconfigured
from postgate.store.embedded.access import Account, is_root
from postgate.store.embedded.address import USER

log = logging.getLogger(__name__)

# For root on a machine with no postgres account. Other services share `nobody`, so the data goes
# to an id that has no name, from a range that neither systemd nor the distributions hand out.
NAMELESS = Account(60847, 60847)


def version(data: Path) -> int | None:
    """The major version that can open this folder, or None if there is no database yet."""
    if not data.exists():
        return None
    try:
        return int((data / "PG_VERSION").read_bytes())
    except (FileNotFoundError, ValueError):
        raise Misconfigured(
            f"{data} is not a Postgres data folder: its PG_VERSION is missing or damaged. "
            "Restore it, or move it away to begin with an empty database."
        ) from None


def account(data: Path) -> Account:
    if not is_root():
        return Account(os.geteuid(), os.getegid())
    for folder in (data, data.parent):
        if folder.exists() and (owner := Account.owning(folder)).uid != 0:
            return owner
    if data.exists():
        raise Misconfigured(
            f"{data} belongs to root, and Postgres does not run as root. "
            "Give it to an unprivileged account with chown -R."
        )
    return Account.named("postgres") or NAMELESS


def create(data: Path, binaries: Path, owner: Account) -> None:
    log.info("Creating a database in %s", data)
    prefix = f"{data.name}.draft-"
    for abandoned in data.parent.glob(f"{prefix}*"):
        shutil.rmtree(abandoned, ignore_errors=True)
    # A new name each time, because the initdb of a killed process may still be writing.
    draft = Path(tempfile.mkdtemp(prefix=prefix, dir=data.parent))
    # Unlike the server, initdb insists on an account with a name.
    builder = owner if owner.name or not is_root() else Account.named("nobody") or owner
    builder.take_over(draft)
    _initdb(draft, binaries, builder)
    if builder != owner:
        owner.take_over(draft)
    draft.rename(data)
    _sync(data.parent)


def _initdb(folder: Path, binaries: Path, builder: Account) -> None:
    command = [
        str(binaries / "initdb"),
        f"--pgdata={folder}",
        f"--username={USER}",
        "--encoding=UTF8",
        "--locale=C",  # so that no upgrade of the system can change the order of an index
        "--auth-local=trust",  # the folder's permissions decide who gets to the socket
        "--auth-host=reject",
    ]
    result = subprocess.run(
        command, capture_output=True, errors="replace", check=False, **builder.process_options()
    )
    if result.returncode:
        raise Misconfigured(
            f"Could not create a database in {folder.parent}:\n{result.stderr.strip()}"
        )


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
