"""Real third-party programs for tests to talk to, each installed apart from postgate."""

import hashlib
import os
import shlex
import socket
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import anyio
from filelock import FileLock
from uv import find_uv_bin

CHECKOUT = Path(__file__).resolve().parent.parent


def peer_environment(name: str, *requirements: str) -> Path:
    """The python of a virtual environment that holds these pinned requirements.

    It is made once, under `.peers/` in the checkout or under $POSTGATE_TEST_PEERS.
    """

    def install(folder: Path) -> None:
        _uv("venv", "--clear", "--force", "--no-project", "--python", sys.executable, folder)
        _uv("pip", "install", "--python", folder / "bin/python", *requirements)

    return _installed(name, (sys.version, sorted(requirements)), "python", install)


def conda_program(name: str, *specs: str) -> Path:
    """A program from these conda-forge packages, kept like a `peer_environment`."""

    async def install(folder: Path) -> None:
        import rattler

        downloads = folder.parent / "conda"
        records = await rattler.solve(
            ["conda-forge"],
            specs,
            gateway=rattler.Gateway(cache_dir=downloads / "index"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(
            records, folder, cache_dir=downloads / "packages", show_progress=False
        )

    # In a thread, since the caller's may be running an event loop.
    with ThreadPoolExecutor() as pool:
        made = pool.submit(_installed, name, sorted(specs), name, lambda at: anyio.run(install, at))
        return made.result()


def node_with(name: str, *packages: str) -> Path:
    """A node that can `require` these pinned npm packages, kept like a `peer_environment`."""
    node = conda_program("node", "nodejs >=24")

    def install(folder: Path) -> None:
        npm = [node, node.with_name("npm"), "install", "--ignore-scripts", "--prefix", folder]
        subprocess.run([*npm, *packages], check=True)
        modules, program = shlex.quote(str(folder / "node_modules")), shlex.quote(str(node))
        launcher = folder / "bin/node"
        launcher.parent.mkdir(exist_ok=True)
        launcher.write_text(f'#!/bin/sh\nNODE_PATH={modules} exec {program} "$@"\n')
        launcher.chmod(0o755)

    return _installed(name, sorted(packages), "node", install)


def _installed(name: str, recipe: object, program: str, install: Callable[[Path], None]) -> Path:
    cache = Path(os.environ.get("POSTGATE_TEST_PEERS") or CHECKOUT / ".peers").resolve()
    cache.mkdir(parents=True, exist_ok=True)
    folder = cache / f"{name}-{hashlib.sha256(repr(recipe).encode()).hexdigest()[:12]}"
    path = folder / "bin" / program
    # Written last, so that an interrupted install is started afresh.
    complete = folder / "complete"
    with FileLock(f"{folder}.lock"):
        if not (complete.exists() and path.exists()):
            folder.mkdir(exist_ok=True)
            install(folder)
            complete.touch()
    return path


def free_port() -> int:
    """A loopback port that nothing listens on at this moment."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def _uv(*arguments: str | Path) -> None:
    done = subprocess.run([find_uv_bin(), *arguments], capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"uv {arguments[0]} failed:\n{done.stderr}")
