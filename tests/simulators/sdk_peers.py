"""Agents built on the real AG-UI and A2A libraries, each in a process and environment of its own.

    async with pydantic_ai_peer() as peer:
        ...  # configure an agent with peer.settings

The first word of a message chooses what the agent does:

    steps     calls the tool `search`, then answers "Found it."
              (`steps slowly` goes on as `slow` after the tool; not LangGraph)
    approval  asks before `deploy`, then answers "Deployed." or "Not deployed."
              (A2A has no approvals, so there it is a question to answer with "yes")
    question  asks "Which city?", then answers "Sunny in <answer>." (not Pydantic AI)
    slow      writes "Started. ", waits for `peer.release()`, then writes "Finished."
    fail      fails with "the agent broke"
    other     streams "You said: <message>"

The programs in sdk_agents/ know further words of their own.
"""

import json
import socket
import subprocess
import tempfile
from contextlib import asynccontextmanager
from pathlib import Path

import anyio

from tests.peers import peer_environment
from tests.simulators.isolated import can_isolate, unshare

PROGRAMS = Path(__file__).with_name("sdk_agents")
SERVER = "uvicorn==0.58.0"
NO_TELEMETRY = {
    "OTEL_SDK_DISABLED": "true",
    "OTEL_INSTRUMENTATION_A2A_SDK_ENABLED": "false",
    "LANGSMITH_TRACING": "false",
}


class Peer:
    """Keeps count of "run" (a message, not a continuation), "deploy", "waiting" and "cancelled"."""

    def __init__(self, settings, folder, process):
        self.settings = settings
        self._folder = folder
        self._process = process

    def seen(self, name):
        """The details of each time that this happened."""
        lines = (self._folder / "ledger").read_text().split("\n")[:-1]
        return [detail for what, detail in map(json.loads, lines) if what == name]

    @property
    def runs(self):
        return len(self.seen("run"))

    @property
    def cancellations(self):
        return len(self.seen("cancelled"))

    async def until(self, name, times=1):
        with anyio.fail_after(60):
            while len(self.seen(name)) < times:
                assert self._process.poll() is None, (self._folder / "log").read_text()
                await anyio.sleep(0.01)

    def release(self):
        """Let every `slow` run finish, now and until `reset`."""
        (self._folder / "released").touch()

    async def cut_connections(self):
        cuts = len(self.seen("cut"))
        self._process.stdin.write(b"cut\n")
        await self.until("cut", cuts + 1)

    def reset(self):
        """Forget all counts, so that several tests can share one process."""
        (self._folder / "ledger").write_text("")
        (self._folder / "released").unlink(missing_ok=True)


def pydantic_ai_peer():
    return _serve("agui", "pydantic_ai_agent", ["pydantic-ai-slim[ag-ui]==2.85.0"])


def langgraph_peer(path="/"):
    """At /standard, interrupts are reported as the run's outcome instead of a custom event.

    This server does not cancel a graph when the connection closes.
    """
    requirements = [
        "ag-ui-langgraph==0.0.47",
        "fastapi==0.170.9",
        "langchain==1.7.1",
        "langgraph==1.3.6",
    ]
    return _serve("agui", "langgraph_agent", requirements, path)


def a2a_peer(path=""):
    """At /polled, the card says that the agent cannot stream."""
    return _serve("a2a", "a2a_agent", ["a2a-sdk[http-server]==1.4.1"], path)


@asynccontextmanager
async def _serve(kind, program, requirements, path=""):
    python = await anyio.to_thread.run_sync(peer_environment, program, *requirements, SERVER)
    with tempfile.TemporaryDirectory() as name, socket.create_server(("127.0.0.1", 0)) as listener:
        folder = Path(name)
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"
        process = _start([python, PROGRAMS / f"{program}.py"], folder, listener, address)
        try:
            peer = Peer({"kind": kind, "base_url": address + path}, folder, process)
            await peer.until("ready")
            yield peer
        finally:
            process.kill()
            process.communicate()


def _start(command, folder, listener, address):
    """The listening socket is made here, so the program needs no network of its own."""
    isolation = unshare() if can_isolate() else []
    (folder / "ledger").touch()
    with (folder / "log").open("w") as log:
        return subprocess.Popen(
            [*isolation, *command, address, str(listener.fileno())],
            bufsize=0,
            stdin=subprocess.PIPE,
            cwd=folder,
            env=NO_TELEMETRY,
            pass_fds=[listener.fileno()],
            stdout=log,
            stderr=log,
        )
