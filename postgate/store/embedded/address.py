"""How clients find the socket, which always lies inside the private data folder."""

import hashlib
import os
import re
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote, urlencode

from postgate.domain.errors import Misconfigured
from postgate.store.embedded.access import Account

USER = "postgate"
PORT = 5432  # only a part of the socket's name
SOCKET = f".s.PGSQL.{PORT}"

# A socket's path has 103 bytes at most on macOS, and clients split a host at commas and colons.
_USABLE_FOLDER = re.compile(rf"[\w ./+@-]{{1,{102 - len(SOCKET)}}}", re.ASCII)


def publish(data: Path) -> str:
    """The server's URL. A path that clients cannot use gets a short link, which grants nothing."""
    query = {"host": str(data), "port": str(PORT)}
    if not _USABLE_FOLDER.fullmatch(str(data)):
        query["host"] = str(_make_link(data))
        if owner := Account.owning(data).name:
            query["requirepeer"] = owner  # in case the link is swept away and its name taken
    return f"postgresql://{USER}@/postgres?{urlencode(query, quote_via=quote)}"


def withdraw(data: Path) -> None:
    with suppress(FileNotFoundError, PermissionError):
        _link_to(data).unlink()


def _link_to(data: Path) -> Path:
    # Not TMPDIR, which may itself be too long.
    return Path(f"/tmp/postgate-{os.geteuid()}-{hashlib.sha256(bytes(data)).hexdigest()[:16]}")


def _make_link(data: Path) -> Path:
    link = _link_to(data)
    with suppress(FileExistsError):
        link.symlink_to(data)
    if not link.is_symlink() or link.lstat().st_uid != os.geteuid() or link.readlink() != data:
        raise Misconfigured(
            f"{link} should be postgate's link to {data}, but is something else. "
            "Remove it, or set home to a shorter path."
        )
    return link
