"""A real llama.cpp server on loopback, with a real small model, on one core."""

import asyncio
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import rattler
from filelock import FileLock

from tests.peers import free_port, peer_environment

MODEL = "smollm2"
API_KEY = "test-only-key"
CONTEXT_TOKENS = 512


@contextmanager
def llama_server():
    """Yields the base URL."""
    folder = _prepare()
    port = free_port()
    command = [
        *(folder / "llama/bin/llama-server", "--offline", "--model", folder / "model.gguf"),
        *f"--host 127.0.0.1 --port {port} --alias {MODEL} --api-key {API_KEY}".split(),
        *f"--threads 1 --parallel 1 --ctx-size {CONTEXT_TOKENS}".split(),
    ]
    log = folder / "server.log"
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as server:
        try:
            deadline = time.monotonic() + 120
            while not _is_healthy(port):
                assert server.poll() is None, log.read_text()
                assert time.monotonic() < deadline, log.read_text()
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


def _is_healthy(port):
    with suppress(httpx.TransportError):
        return httpx.get(f"http://127.0.0.1:{port}/health", trust_env=False).is_success
    return False


def _prepare():
    python = peer_environment("llama", "gguf==0.19.0", "huggingface-hub==2.9.0", "safetensors")
    folder = python.parent.parent
    with FileLock(folder / "model.lock"):
        # The model appears last, so that an interrupted install is started afresh.
        if not (folder / "model.gguf").exists():
            asyncio.run(_install(folder / "llama"))
            converter = Path(__file__).with_name("smollm_gguf.py")
            subprocess.run([python, "-P", converter, folder / "model.partial"], check=True)
            (folder / "model.partial").rename(folder / "model.gguf")
    return folder


async def _install(prefix):
    records = await rattler.solve(
        ["conda-forge"], ["llama.cpp ==9222 cpu*"], virtual_packages=rattler.VirtualPackage.detect()
    )
    await rattler.install(records, prefix, show_progress=False)
