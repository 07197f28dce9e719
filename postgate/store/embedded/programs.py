"""Finds Postgres programs of the right major version, or fetches them."""

import glob
import logging
import os
import re
import shutil
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import anyio

from postgate.domain.errors import Misconfigured, Unreachable
from postgate.store.embedded import cluster

log = logging.getLogger(__name__)

OLDEST = 15
FETCHED = 18
CHANNEL = "conda-forge"

# Packagers keep the server's programs off PATH.
USUAL_FOLDERS = (
    "/usr/lib/postgresql/*/bin",
    "/usr/pgsql-*/bin",
    "/usr/libexec/postgresql*",
    "/usr/local/pgsql/bin",
    "/opt/homebrew/opt/postgresql*/bin",
    "/usr/local/opt/postgresql*/bin",
    "/Applications/Postgres.app/Contents/Versions/*/bin",
)
_COMPLETE = ".complete"


def choose(data: Path, postgres_bin: Path | None) -> Path:
    """The folder of the programs that can open `data`; the newest if it does not exist yet."""
    wanted = cluster.version(data)
    if postgres_bin:
        return _checked(postgres_bin.resolve(), data, wanted)
    found = {major: folder for folder in _candidates(data.parent) if (major := _major(folder))}
    if wanted is None and max(found, default=0) >= OLDEST:
        return found[max(found)]
    if wanted in found:
        return found[wanted]
    if wanted in (None, FETCHED):
        return _fetch(data.parent / f"postgresql-{FETCHED}")
    raise Misconfigured(
        f"The database in {data} needs Postgres {wanted}, which is not installed "
        f"(found: {', '.join(map(str, sorted(found))) or 'none'}). Install Postgres {wanted}, "
        "or set postgres_bin to the folder of its programs."
    )


def client(name: str, major: int, home: Path, postgres_bin: Path | None) -> Path:
    """pg_dump or pg_restore, of the server's version or else the nearest newer one."""
    on_path = [Path(found).parent] if (found := shutil.which(name)) else []
    folders = [*on_path, *_candidates(home), *([postgres_bin] if postgres_bin else [])]
    versions = {_version(folder / name) or 0: folder / name for folder in folders}
    if usable := [version for version in versions if version >= major]:
        return versions[min(usable)]
    raise Misconfigured(
        f"The server is Postgres {major}, and no {name} of that version or later is installed. "
        "Install it, or set postgres_bin to its folder."
    )


def _checked(folder: Path, data: Path, wanted: int | None) -> Path:
    major = _major(folder)
    if major is None:
        problem = "has no working postgres and initdb programs"
    elif wanted not in (None, major):
        problem = f"holds Postgres {major}, but the database in {data} needs Postgres {wanted}"
    elif major < OLDEST:
        problem = f"holds Postgres {major}, but postgate needs {OLDEST} or later"
    else:
        return folder
    raise Misconfigured(f"postgres_bin: {folder} {problem}.")


def _candidates(home: Path) -> list[Path]:
    """The later of two with the same version wins: the system's get security updates."""
    fetched = [marker.with_name("bin") for marker in home.glob(f"postgresql-*/{_COMPLETE}")]
    on_path = [Path(initdb).resolve().parent] if (initdb := shutil.which("initdb")) else []
    usual = [Path(folder).resolve() for pattern in USUAL_FOLDERS for folder in glob.glob(pattern)]
    return fetched + on_path + usual


def _major(folder: Path) -> int | None:
    return _version(folder / "postgres") if os.access(folder / "initdb", os.X_OK) else None


def _version(program: Path) -> int | None:
    try:
        banner = subprocess.check_output([program, "-V"], stderr=subprocess.DEVNULL)
    except (OSError, subprocess.CalledProcessError):
        return None
    match = re.search(rb"\(PostgreSQL\) (\d+)", banner)
    return int(match[1]) if match else None


def _fetch(prefix: Path) -> Path:
    log.warning("No suitable Postgres is installed. Fetching version %d from %s.", FETCHED, CHANNEL)
    # The programs have their prefix written into them, so they cannot be moved into place.
    shutil.rmtree(prefix, ignore_errors=True)
    prefix.mkdir()
    try:
        with tempfile.TemporaryDirectory(dir=prefix) as cache, ThreadPoolExecutor(1) as thread:
            thread.submit(anyio.run, _install, prefix, Path(cache)).result()
    except Exception as error:  # rattler's errors have no common base
        raise Unreachable(
            f"Could not fetch Postgres from {CHANNEL}: {str(error).splitlines()[0]}\n"
            f"Install Postgres {OLDEST} or later, or set postgres_bin or database_url."
        ) from None
    _let_all_read(prefix)
    (prefix / _COMPLETE).touch()
    log.info("Installed Postgres %d in %s", FETCHED, prefix)
    return prefix / "bin"


async def _install(prefix: Path, cache: Path) -> None:
    import rattler

    records = await rattler.solve(
        [CHANNEL],
        [f"postgresql {FETCHED}.*"],
        gateway=rattler.Gateway(cache_dir=cache / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=cache / "packages", show_progress=False)


def _let_all_read(prefix: Path) -> None:
    """Whatever the umask, since the server may run under another account."""
    for path in (prefix, *prefix.rglob("*")):
        if not path.is_symlink():
            path.chmod(0o755 if path.stat().st_mode & 0o100 else 0o644)
