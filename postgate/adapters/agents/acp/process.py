"""An agent's process: its environment, its pipes and its end."""

import asyncio
import os
import shutil
import signal
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn, Self

import anyio
import anyio.abc
from anyio.streams.buffered import BufferedByteReceiveStream

from postgate.adapters.agents.acp.settings import ACPSettings
from postgate.domain.agent import AgentFailed, AgentInterrupted
from postgate.domain.text import storable

INHERITED = (
    *("HOME", "LOGNAME", "PATH", "SHELL", "TMPDIR", "USER"),
    *("LANG", "LC_ALL", "LC_CTYPE", "TZ", "SSL_CERT_DIR", "SSL_CERT_FILE"),
)
WARDEN = Path(__file__).with_name("warden.py")
MAX_LINE_BYTES = 50 * 1024 * 1024  # as in the protocol's own SDK
STDERR_TAIL_BYTES = 16 * 1024
STDERR_PAUSE_S = 0.005  # so that an endless log slows its writer and not the gateway
MAX_CAUSE_CHARS = 400
MIN_SECRET_CHARS = 6
EXIT_WAIT_S = 1.0
WARDEN_WAIT_S = 8.0
PIPE_ERRORS = (anyio.BrokenResourceError, anyio.ClosedResourceError, OSError)


class Process:
    def __init__(self, warden: anyio.abc.Process, settings: ACPSettings) -> None:
        assert warden.stdin
        assert warden.stdout
        assert warden.stderr
        self._warden = warden
        self._stdin = warden.stdin
        self._stdout = BufferedByteReceiveStream(warden.stdout)
        self._stderr_tail = b""
        self._stderr_reader = asyncio.create_task(self._read_stderr(warden.stderr))
        values = (value.get_secret_value() for value in settings.env.values())
        self._secrets = sorted((v for v in values if len(v) >= MIN_SECRET_CHARS), key=len)[::-1]

    @classmethod
    async def start(cls, settings: ACPSettings) -> Self:
        environment = {name: os.environ[name] for name in INHERITED if name in os.environ}
        environment |= {name: value.get_secret_value() for name, value in settings.env.items()}
        # -E, because the environment is the agent's and may be meant for another Python.
        warden = (sys.executable, "-E", "-P", str(WARDEN), str(os.getpid()))
        command = (*warden, _program(settings, environment), *settings.command[1:])
        try:
            with anyio.CancelScope(shield=True):
                process = await anyio.open_process(
                    command, cwd=settings.cwd, env=environment, start_new_session=True
                )
        except (OSError, ValueError) as error:
            raise AgentFailed(f"cannot start {settings.command[0]}: {error}") from None
        return cls(process, settings)

    @property
    def alive(self) -> bool:
        return self._warden.returncode is None

    async def write_line(self, line: bytes) -> None:
        with suppress(*PIPE_ERRORS):  # the next read says why it is gone
            await self._stdin.send(line + b"\n")

    async def read_line(self) -> bytes:
        try:
            return await self._stdout.receive_until(b"\n", MAX_LINE_BYTES)
        except anyio.DelimiterNotFound:
            raise AgentFailed(f"the agent wrote a line of over {MAX_LINE_BYTES} bytes") from None
        except (anyio.IncompleteRead, *PIPE_ERRORS):
            await self._report_exit()

    def cause(self, account: Any) -> str:
        """The agent's own words, made short and free of the values of `env`."""
        text = str(account)
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return storable(" ".join(text[-MAX_CAUSE_CHARS:].split()))

    async def end(self) -> None:
        """Closing its input asks the agent to leave. The warden sees to the rest."""
        with anyio.CancelScope(shield=True):
            with anyio.move_on_after(EXIT_WAIT_S), suppress(*PIPE_ERRORS):
                await self._stdin.aclose()
                await self._warden.wait()
            with anyio.move_on_after(WARDEN_WAIT_S):
                with suppress(ProcessLookupError):
                    self._warden.terminate()
                await asyncio.wait([self._stderr_reader])
            if not self._stderr_reader.done():
                # The pipe is still open, so the warden has failed or was killed itself.
                with suppress(OSError):
                    os.killpg(self._warden.pid, signal.SIGKILL)
                self._stderr_reader.cancel()
            await self._warden.aclose()

    async def _report_exit(self) -> NoReturn:
        with anyio.move_on_after(EXIT_WAIT_S):
            await self._warden.wait()
            await asyncio.wait([self._stderr_reader])
        message = f"the agent exited with status {self._warden.returncode}"
        words = self.cause(self._stderr_tail.decode(errors="replace"))
        raise AgentInterrupted(f"{message}: {words}" if words else message)

    async def _read_stderr(self, stderr: anyio.abc.ByteReceiveStream) -> None:
        with suppress(*PIPE_ERRORS):
            async for chunk in stderr:
                self._stderr_tail = (self._stderr_tail + chunk)[-STDERR_TAIL_BYTES:]
                await anyio.sleep(STDERR_PAUSE_S)


def _program(settings: ACPSettings, environment: dict[str, str]) -> str:
    if not settings.cwd.is_dir():
        raise AgentFailed(f"cwd is not a folder: {settings.cwd}")
    name = os.path.expanduser(settings.command[0])
    wanted = settings.cwd / name if os.sep in name else name
    if found := shutil.which(wanted, path=environment.get("PATH", os.defpath)):
        return str(found)
    raise AgentFailed(f"command not found, or not executable: {name}")
