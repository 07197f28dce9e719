"""Real third-party programs for tests to talk to, each installed apart from postgate."""

import hashlib
import os
import socket
import subprocess
import sys
from pathlib import Path

from filelock import FileLock
from uv import find_uv_bin

CHECKOUT = Path(__file__).resolve().parent.parent


def peer_environment(name: str, *requirements: str) -> Path:
    """The python of a virtual environment that holds these pinned requirements.

    It is made once, under `.peers/` in the checkout or under $POSTGATE_TEST_PEERS.
    """
    cache = Path(os.environ.get("POSTGATE_TEST_PEERS") or CHECKOUT / ".peers").resolve()
    cache.mkdir(parents=True, exist_ok=True)
    digest = hashlib.sha256(repr((sys.version, sorted(requirements))).encode()).hexdigest()
    folder = cache / f"{name}-{digest[:12]}"
    python = folder / "bin" / "python"
    # Written last, so that an interrupted install is started afresh.
    complete = folder / "complete"
    with FileLock(f"{folder}.lock"):
        if not (complete.exists() and python.exists()):
            folder.mkdir(exist_ok=True)
            _uv("venv", "--clear", "--force", "--no-project", "--python", sys.executable, folder)
            _uv("pip", "install", "--python", python, *requirements)
            complete.touch()
    return python


def free_port() -> int:
    """A loopback port that nothing listens on at this moment."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def _uv(*arguments: str | Path) -> None:
    done = subprocess.run([find_uv_bin(), *arguments], capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"uv {arguments[0]} failed:\n{done.stderr}")
