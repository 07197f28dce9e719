import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, StringConstraints

from postgate.domain.policy import AgentSettings, Count, Seconds


def _words(command: Any) -> Any:
    return shlex.split(command) if isinstance(command, str) else command


def _absolute(folder: Path) -> Path:
    return folder.expanduser().absolute()


VariableName = Annotated[str, StringConstraints(pattern=r"^[^=\x00]+$")]


class ACPSettings(AgentSettings):
    command: Annotated[tuple[str, ...], BeforeValidator(_words), Field(min_length=1)]
    # No default, because the gateway's own folder is where its secrets are.
    cwd: Annotated[Path, AfterValidator(_absolute)]
    env: Mapping[VariableName, SecretStr] = {}
    concurrency: Count = 4  # also the most processes alive at once, idle ones included
    idle_s: Seconds = 600
    start_timeout_s: Seconds = 120  # to start a process and open its session
