"""An agent on the official ACP SDK. It knows the words of `sdk_peers`, and more of its own."""

from contextlib import asynccontextmanager

import anyio

from tests.peers import peer_environment
from tests.simulators.ledger_peer import ledger_peer
from tests.simulators.sdk_peers import PROGRAMS


@asynccontextmanager
async def acp_peer(reloading="load"):
    """The ledger also has "started", with the id of each process."""
    requirement = "agent-client-protocol==1.2.0"
    python = await anyio.to_thread.run_sync(peer_environment, "acp_agent", requirement)
    with ledger_peer() as peer:
        command = [str(python), str(PROGRAMS / "acp_agent.py"), reloading]
        peer.settings = {"kind": "acp", "command": command, "cwd": str(peer.folder)}
        yield peer
