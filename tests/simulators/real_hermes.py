"""The real Hermes Agent on a fake model, always isolated, because it calls outside hosts.

It knows the words of `sdk_peers` except `question`. Its one tool is `terminal`, and the command
that needs approval changes the mode of a file in the peer's temporary folder. The word `twice`
asks for two such commands, one after the other, and `approval slowly` goes on as `slow`.
"""

import json
import os
import shlex
import shutil
import subprocess
import sys
import uuid
from contextlib import asynccontextmanager, suppress

import anyio
import httpx
import pytest

from postgate.adapters.agents.acp.process import WARDEN
from tests.peers import peer_environment
from tests.simulators.hermes import API_KEY
from tests.simulators.isolated import can_isolate, exported, imported, isolated
from tests.simulators.ledger_peer import LedgerPeer, ledger_peer
from tests.simulators.model import Finish, Http, Model, Pause, Raw, chunk, error_body

REQUIREMENTS = ("hermes-agent[acp]==0.19.0", "aiohttp==3.14.5")
API_PORT = 8642
# All that it finds on its PATH. With systemctl there, it would talk to this machine's services.
PROGRAMS = ("bash", "cat", "chmod", "env", "grep", "mktemp", "mv", "rm", "sh")


class HermesPeer(LedgerPeer):
    """Its own log says when a turn was cancelled: a stopped Hermes may go on reading its model."""

    def reset(self):
        super().reset()
        self._earlier = len(self._interruptions())

    def seen(self, name):
        return self._interruptions()[self._earlier :] if name == "cancelled" else super().seen(name)

    def _interruptions(self):
        logs = [self.folder / "hermes/logs/agent.log", self.folder / "stderr"]
        lines = "".join(log.read_text(errors="replace") for log in logs if log.exists()).split("\n")
        return [line for line in lines if "Turn ended: reason=interrupted" in line]


class Brain(Model):
    def __init__(self, peer):
        super().__init__(self._think)
        self.peer = peer

    async def _think(self, call):
        messages = call.body["messages"]
        last = max(index for index, said in enumerate(messages) if said["role"] == "user")
        results = [said["content"] for said in messages[last:] if said["role"] == "tool"]
        text = call.text.rpartition("[New message]\n")[2]
        if not results:
            self.peer.note("run", call.text)
            self.peer.note("messages", messages)
        match text.partition(" ")[0], len(results):
            case "steps", 0:
                return _terminal("echo private words")
            case "steps", _:
                return self._slowly() if "slowly" in text else ["Found it."]
            case ("approval", 0) | ("twice", 0 | 1):
                return _terminal(self._deploy(f"release-{len(results)}"))
            case "approval", _ if "slowly" in text and "BLOCKED" not in results[-1]:
                return self._slowly()
            case "approval" | "twice", _:
                return ["Not deployed." if "BLOCKED" in results[-1] else "Deployed."]
            case "slow", _:
                return self._slowly()
            case "fail", _:
                return [Http(400, error_body("the agent broke"))]
        return ["You said: ", text]

    def _slowly(self):
        """A stopped Hermes hangs up only at the next chunk, so chunks keep coming."""
        self.peer.note("waiting")
        yield "Started. "
        while not self.peer.released():
            yield from (Pause(0.05), "")
        yield "Finished."

    def _deploy(self, name):
        (file := self.peer.folder / name).touch()
        words = (str(file), json.dumps(["deploy", name]), str(self.peer.folder / "ledger"))
        return "chmod 777 {} && echo {} >> {}".format(*map(shlex.quote, words))


def _terminal(command):
    function = {"name": "terminal", "arguments": json.dumps({"command": command})}
    call = {"index": 0, "id": f"call_{uuid.uuid4().hex}", "type": "function", "function": function}
    return [Raw(chunk({"role": "assistant", "tool_calls": [call]})), Finish("tool_calls")]


def _configuration(model, approval_timeout_s):
    off = {"enabled": False}
    return {
        "model": {
            "provider": "custom",
            "base_url": model.base_url,
            "api_key": "none",
            "default": "tiny",
            "context_length": 128_000,
            "supports_vision": True,
        },
        "approvals": {"mode": "manual", "timeout": approval_timeout_s},
        "platform_toolsets": {"api_server": ["terminal"]},
        "agent": {"api_max_retries": 1, "environment_probe": False},
        "security": {"tirith_enabled": False, "allow_lazy_installs": False},
        "auxiliary": {"title_generation": off},
        "kanban": {"dispatch_in_gateway": False},
        **dict.fromkeys(("curator", "lsp", "model_catalog"), off),
    }


@asynccontextmanager
async def _installed(*arguments, approval_timeout_s=60, serves=()):
    """Yield the peer, with the command line and the environment that run Hermes."""
    if not can_isolate():
        pytest.skip("Hermes may run only in a network namespace, and `unshare` cannot make one")
    python = await anyio.to_thread.run_sync(peer_environment, "hermes", *REQUIREMENTS)
    with ledger_peer(HermesPeer) as peer:
        folder = peer.folder
        for name in ("bin", "hermes", "work"):
            (folder / name).mkdir()
        for program in PROGRAMS:
            (folder / "bin" / program).symlink_to(shutil.which(program))
        environment = {
            "HOME": str(folder),
            "TMPDIR": str(folder),
            "HERMES_HOME": str(folder / "hermes"),
            "PATH": str(folder / "bin"),
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        async with Brain(peer) as model, exported(folder, model.port):
            configuration = json.dumps(_configuration(model, approval_timeout_s))
            (folder / "hermes" / "config.yaml").write_text(configuration)
            hermes = [python.with_name("hermes"), *arguments]
            yield peer, isolated(hermes, folder, reaches=[model.port], serves=serves), environment


@asynccontextmanager
async def real_hermes_acp():
    async with _installed("acp") as (peer, command, environment):
        cwd = str(peer.folder / "work")
        # In this mode it logs to standard error only.
        command = [shutil.which("sh"), "-c", 'exec "$@" 2>>"$HOME/stderr"', "sh", *command]
        peer.settings = {"kind": "acp", "command": command, "cwd": cwd, "env": environment}
        yield peer


@asynccontextmanager
async def real_hermes_server(approval_timeout_s=60):
    options = {"approval_timeout_s": approval_timeout_s, "serves": [API_PORT]}
    async with (
        _installed("gateway", **options) as (peer, command, environment),
        imported(peer.folder, API_PORT) as port,
    ):
        peer.settings = {
            "kind": "hermes",
            "base_url": f"http://127.0.0.1:{port}",
            "api_key": API_KEY,
        }
        variables = f"API_SERVER_ENABLED=true\nAPI_SERVER_KEY={API_KEY}\n"
        (peer.folder / "hermes" / ".env").write_text(variables)
        server = _start(command, environment, peer.folder)
        try:
            await _until_healthy(peer, server)
            yield peer
        finally:
            server.terminate()
            server.wait()


def _start(command, environment, folder):
    with (folder / "log").open("w") as log:
        return subprocess.Popen(
            [sys.executable, "-P", WARDEN, str(os.getpid()), *command],
            cwd=folder / "work",
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
        )


async def _until_healthy(peer, server):
    async with httpx.AsyncClient(trust_env=False) as client:
        with anyio.fail_after(150):
            while server.poll() is None:
                with suppress(httpx.TransportError):
                    await client.get(f"{peer.settings['base_url']}/health")
                    return
                await anyio.sleep(0.2)
    raise RuntimeError(f"Hermes exited:\n{(peer.folder / 'log').read_text()}")
