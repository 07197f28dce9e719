"""Real servers, each started on loopback in a folder of its own, and stopped at exit."""

import atexit
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import pytest
import trustme


def program(name):
    path = shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin")
    if not path:
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up(f"{name} is not installed; .ci/install-servers installs it")
    return path


def server_folder():
    """It holds ca.pem, and tls.crt with tls.key for localhost and 127.0.0.1."""
    # TMPDIR may lie in a folder that is closed to the server's account.
    folder = Path(tempfile.mkdtemp(prefix="postgate-server-", dir="/tmp"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    folder.chmod(0o755)
    authority = trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    certificate = authority.issue_cert("localhost", "127.0.0.1")
    certificate.cert_chain_pems[0].write_to_path(folder / "tls.crt")
    certificate.private_key_pem.write_to_path(folder / "tls.key")
    return folder


def launch(command, folder, *ports, stop=signal.SIGTERM):
    output = folder / "output"
    with output.open("w") as log:
        process = subprocess.Popen(
            command, cwd=folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log
        )
    atexit.register(process.wait, 20)
    atexit.register(process.send_signal, stop)
    deadline = time.monotonic() + 30
    while not all(map(_is_open, ports)):
        if process.poll() is not None or time.monotonic() > deadline:
            raise RuntimeError(f"{command[0]} did not start:\n{output.read_text()}")
        time.sleep(0.02)


def _is_open(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
