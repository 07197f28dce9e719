"""A private Postgres under `home`, shared by every postgate process that uses that folder.

All calls block. The server belongs to no process: it runs until `stop` is called.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from postgate.domain.errors import Misconfigured
from postgate.store.embedded import address, cluster, programs, server
from postgate.store.embedded.access import make_folder

__all__ = ["Description", "describe", "ensure_running", "make_home", "stop"]


class Description(NamedTuple):
    running: bool
    version: int | None  # the data folder's major version; None before the first start
    data: Path


def make_home(home: Path) -> None:
    """Create `home` if it is absent. Secrets written into it need mode 0600 of their own."""
    with _naming_the_folder(home):
        make_folder(home)


def ensure_running(home: Path, postgres_bin: Path | None = None) -> str:
    """Create, start or revive the server as needed, and return its URL."""
    if os.name != "posix":
        raise Misconfigured("The embedded Postgres needs Linux or macOS. Set database_url.")
    with _naming_the_folder(home):
        data = _data_folder(home)
        if cluster.version(data) and not server.trouble(url := address.publish(data)):
            return url
        make_folder(home)
        with _lock(data):
            account = cluster.account(data)
            account.require_access(data.parent)
            binaries = programs.choose(data, postgres_bin)
            account.require_access(binaries)
            if not cluster.version(data):
                cluster.create(data, binaries, account)
            url = address.publish(data)
            server.start(data, binaries, account, url)
        return url


def stop(home: Path, postgres_bin: Path | None = None) -> bool:
    """Shut the server down cleanly, and say whether it was running.

    This takes a signal only, so it works even if the programs have been uninstalled.
    """
    with _naming_the_folder(home):
        data = _data_folder(home)
        if not cluster.version(data):
            return False
        with _lock(data):
            was_running = server.stop(data)
            address.withdraw(data)
        return was_running


def describe(home: Path) -> Description:
    """Look, without starting or creating anything."""
    with _naming_the_folder(home):
        data = _data_folder(home)
        version = cluster.version(data)
        return Description(version is not None and server.is_running(data), version, data)


def _data_folder(home: Path) -> Path:
    return home.resolve() / "postgres"


def _lock(data: Path) -> FileLock:
    # The kernel releases it when its holder dies.
    return FileLock(data.with_suffix(".lock"), mode=0o600)


@contextmanager
def _naming_the_folder(home: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Misconfigured(
            f"Cannot use {error.filename or home}: {error.strerror}. "
            f"Mend that, or set home (now {home}) to another folder."
        ) from None
