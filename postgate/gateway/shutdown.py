"""What is known, at the moment of a signal, about who sent it and why."""

import os
import re
from collections.abc import Callable
from typing import Any

import psutil

MAX_COMMAND_CHARS = 300
_SECRET_WORD = r"[\w-]*(?:token|secret|password|passwd|key|auth|credential)[\w-]*"
_SECRETS = re.compile(
    rf"(?i)(?P<kept>\b{_SECRET_WORD}=|(?<!\S)--?{_SECRET_WORD}\s+|\bbearer\s+)"
    r"""(?:"[^"]*"|'[^']*'|\S+)"""
)
_URL_PASSWORD = re.compile(r"(://[^\s:/@]*:)\S*@")


def shutdown_context(signal: str, mask: Callable[[str], str]) -> dict[str, Any]:
    parent = os.getppid()
    try:
        command = " ".join(psutil.Process(parent).cmdline())
    except psutil.Error:
        command = ""
    command = _URL_PASSWORD.sub(r"\1***@", _SECRETS.sub(r"\g<kept>***", mask(command)))
    return {
        "signal": signal,
        "under_systemd": "INVOCATION_ID" in os.environ,
        "parent_pid": parent,
        "loadavg_1m": round(psutil.getloadavg()[0], 2),
        "parent_cmdline": command[:MAX_COMMAND_CHARS],
    }
