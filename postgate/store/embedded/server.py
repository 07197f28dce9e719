"""Starts, watches and stops the server's processes. Callers hold the lock to start or stop."""

import logging
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil
import psycopg

from postgate.domain.errors import Misconfigured, Unreachable
from postgate.store.embedded.access import Account
from postgate.store.embedded.address import PORT, SOCKET

log = logging.getLogger(__name__)

PATIENCE_S = 120  # recovery after a crash replays up to max_wal_size
LOG_LIFE_S = 6 * 24 * 3600
LOGS = "server-*.log"

SETTINGS = {
    "listen_addresses": "",
    "port": PORT,
    "unix_socket_directories": ".",  # the data folder, however long its path
    "unix_socket_permissions": "0700",
    "fsync": "on",
    "synchronous_commit": "on",
    "max_connections": 200,
    "max_wal_size": "512MB",
    "jit": "off",
    "dynamic_shared_memory_type": "mmap",  # systemd empties a user's /dev/shm at logout
    # One log for each day of the week, overwritten a week later.
    "logging_collector": "on",
    "log_directory": ".",
    "log_filename": LOGS.replace("*", "%a"),
    "log_rotation_size": 0,
    "log_truncate_on_rotation": "on",
    "log_checkpoints": "off",
    # A statement's error can quote people's messages, so only the client gets it.
    "log_min_messages": "log",
    "log_min_error_statement": "panic",
    "log_error_verbosity": "terse",
    "log_parameter_max_length": 0,
}


def trouble(url: str) -> str | None:
    """Why the server does not answer, or None if it does."""
    try:
        psycopg.connect(url, connect_timeout=5).close()
    except psycopg.OperationalError as error:
        return None if "too many clients" in str(error) else str(error)
    return None


def is_running(data: Path) -> bool:
    return bool(_postmasters(data))


def start(data: Path, binaries: Path, account: Account, url: str) -> None:
    """Return once it answers. One that is starting, recovering or stopping is waited for."""
    launched = None
    with tempfile.TemporaryFile(dir=data.parent) as output:
        for _ in _patiently():
            if not (cause := trouble(url)):
                return
            if launched is None and not is_running(data):
                _clear_remains(data)
                launched = _launch(data, binaries, account, output.fileno())
            elif launched is not None and launched.returncode is not None:
                output.seek(0)
                raise Misconfigured(
                    f"The embedded Postgres in {data} did not start:\n"
                    + _last_words(data, output.read())
                )
    raise Unreachable(f"The embedded Postgres in {data} does not answer: {cause}")


def stop(data: Path) -> bool:
    postmasters = _postmasters(data)
    _end(postmasters, signal.SIGINT)  # the "fast" shutdown: disconnect clients, then checkpoint
    _end(list(_processes(data)), signal.SIGKILL)
    return bool(postmasters)


def _launch(data: Path, binaries: Path, account: Account, output: int) -> subprocess.Popen[bytes]:
    log.info("Starting the embedded Postgres in %s", data)
    settings = SETTINGS | {"cluster_name": _label(data)}
    command = [str(binaries / "postgres"), "-D", str(data)]
    command += [f"--{name}={value}" for name, value in settings.items()]
    process = subprocess.Popen(command, stdout=output, stderr=output, **account.process_options())
    threading.Thread(target=process.wait, name="postgres-reaper", daemon=True).start()
    return process


def _clear_remains(data: Path) -> None:
    # A backend busy with a query outlives a killed postmaster, and blocks the next one.
    _end(list(_processes(data)), signal.SIGKILL)
    # Postgres believes its lock files while any process of its account has their number.
    if not _opened_by_hand(data):
        for name in ("postmaster.pid", f"{SOCKET}.lock"):
            (data / name).unlink(missing_ok=True)
    # Postgres overwrites an old log only if it is running at midnight.
    for file in data.glob(LOGS):
        if file.stat().st_mtime < time.time() - LOG_LIFE_S:
            file.unlink()


def _opened_by_hand(data: Path) -> bool:
    with suppress(FileNotFoundError, ValueError, psutil.Error):
        pid = int((data / "postmaster.pid").read_bytes().partition(b"\n")[0])
        return str(data) in psutil.Process(pid).cmdline()
    return False


def _last_words(data: Path, early_output: bytes) -> str:
    if b"redirecting log output" in early_output:
        early_output = max(data.glob(LOGS), key=lambda file: file.stat().st_mtime).read_bytes()
    return "\n".join(early_output.decode(errors="replace").splitlines()[-6:])


def _label(data: Path) -> str:
    """Shown in the command line of each of the server's processes. A copied folder has its own."""
    status = data.stat()
    return f"postgate-{status.st_dev:x}-{status.st_ino:x}-db"


def _processes(data: Path) -> dict[psutil.Process, list[str]]:
    """The server's processes with their command lines, which even a container's root may read."""
    label, owner = _label(data), data.stat().st_uid
    found = {}
    for pid in psutil.pids():
        with suppress(psutil.Error):
            process = psutil.Process(pid)
            if process.uids().real == owner and process.name() == "postgres":
                command = process.cmdline()
                if label in " ".join(command):
                    found[process] = command
    return found


def _postmasters(data: Path) -> list[psutil.Process]:
    return [process for process, command in _processes(data).items() if "-D" in command]


def _end(processes: list[psutil.Process], how: signal.Signals) -> None:
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(how)
    for _ in _patiently():
        if not any(map(_is_alive, processes)):
            return
    raise Unreachable(f"The embedded Postgres has not stopped after {PATIENCE_S} s.")


def _is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def _patiently() -> Iterator[None]:
    deadline = time.monotonic() + PATIENCE_S
    while time.monotonic() < deadline:
        yield
        time.sleep(0.02)
