"""shell.exec and cli.exec. They run as the local user, so only standard input offers them."""

import os
import sys
import tempfile

import msgspec
import yaml
from pydantic import SecretStr

from postgate.adapters.rpc import params
from postgate.adapters.rpc.dispatch import Method
from postgate.adapters.rpc.processes import Processes
from postgate.adapters.rpc.wire import Code, Json, RpcError
from postgate.masking import masker
from postgate.settings import Settings
from postgate.settings.sources import CONFIG, PREFIX

SHELL_TIMEOUT_S, CLI_TIMEOUT_S = 30.0, 600.0
STDOUT_CHARS, STDERR_CHARS, CLI_CHARS = 4_000, 2_000, 48_000
ENDLESS = (["run"], ["worker"], ["rpc"], ["chat"], ["init"], ["audit", "tail"])


class Programs:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._mask = masker(settings.secrets())
        self._processes = Processes()
        self._environment = {
            name: value
            for name, value in os.environ.items()
            if not name.upper().startswith(PREFIX) and self._mask(value) == value
        }

    def methods(self) -> dict[str, Method]:
        return {
            "shell.exec": Method(params.Shell, self.shell, failure=Code.SHELL_FAILED),
            "cli.exec": Method(params.Cli, self.cli, failure=Code.CLI_FAILED),
        }

    async def shell(self, given: params.Shell) -> Json:
        if not given.command.strip():
            raise RpcError(Code.BAD_VALUE, "command is empty.")
        environment = {k: v for k, v in self._environment.items() if k != "PGPASSWORD"}
        try:
            code, stdout, stderr = await self._processes.run(
                ("/bin/sh", "-c", given.command), environment, SHELL_TIMEOUT_S, keep_end=True
            )
        except TimeoutError:
            raise RpcError(Code.SHELL_TIMEOUT, f"It ran for over {SHELL_TIMEOUT_S:g} s.") from None
        stdout, stderr = self._mask(stdout), self._mask(stderr)
        return {"stdout": stdout[-STDOUT_CHARS:], "stderr": stderr[-STDERR_CHARS:], "code": code}

    async def cli(self, given: params.Cli) -> Json:
        argv, timeout_s = given.argv, min(given.timeout, CLI_TIMEOUT_S)
        if not isinstance(argv, list) or not all(isinstance(word, str) for word in argv):
            raise RpcError(Code.BAD_ARGV, "argv must be a list of strings.")
        if not argv or any(argv[: len(words)] == words for words in ENDLESS):
            hint = "That command is interactive or does not end. Run it in a terminal."
            return {"blocked": True, "code": -1, "output": "", "hint": hint}
        # The command needs our settings, secrets included. It gets them in a file with no name.
        with tempfile.TemporaryFile() as file:
            written = self._settings.model_dump(exclude_unset=True)
            file.write(yaml.safe_dump(msgspec.to_builtins(written, enc_hook=_revealed)).encode())
            file.seek(0)
            try:
                code, *streams = await self._processes.run(
                    (sys.executable, "-P", "-m", "postgate", *argv),
                    self._environment | {CONFIG: f"/dev/fd/{file.fileno()}"},
                    timeout_s,
                    keep_end=False,
                    pass_fds=[file.fileno()],
                )
            except TimeoutError:
                raise RpcError(Code.CLI_TIMEOUT, f"It ran for over {timeout_s:g} s.") from None
        output = self._mask("\n".join(streams)).strip()
        return {"blocked": False, "code": code, "output": output[:CLI_CHARS]}


def _revealed(value: object) -> str:
    return value.get_secret_value() if isinstance(value, SecretStr) else str(value)
