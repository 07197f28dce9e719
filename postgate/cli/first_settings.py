"""Writing a first settings file. Nothing is overwritten, and only its owner can read a secret."""

import os
from pathlib import Path
from typing import Any

import yaml
from pydantic import SecretStr

from postgate.domain.errors import Misconfigured
from postgate.settings.sources import DOTENV, PREFIX, USUAL_FILES


def require_absent(path: Path) -> None:
    for each in USUAL_FILES if path in USUAL_FILES else (path,):
        if os.path.lexists(each):
            raise Misconfigured(f"{each} exists already. Edit it, or name a new one with --config.")


def write(path: Path, settings: dict[str, Any]) -> list[Path]:
    """Secrets go to a new .env beside the usual file. Failing that, they stay in the file."""
    apart = path in USUAL_FILES and not os.path.lexists(DOTENV)
    variables: dict[str, str] = {}
    private = False

    def spelled(value: Any, key: tuple[str, ...]) -> Any:
        nonlocal private
        if isinstance(value, dict):
            inner = {name: spelled(item, (*key, name)) for name, item in value.items()}
            return {name: item for name, item in inner.items() if item is not None}
        if not isinstance(value, SecretStr):
            return value
        if apart and all(name.isidentifier() for name in key[2:]):
            variables[PREFIX + "__".join(key).upper().replace("-", "_")] = value.get_secret_value()
            return None
        private = True
        return value.get_secret_value()

    text = yaml.safe_dump(spelled(settings, ()), sort_keys=False, allow_unicode=True)
    if variables:
        text = f"# Secrets are in {DOTENV}.\n{text}"
    _create(path, text, 0o600 if private else 0o644)
    if not variables:
        return [path]
    escaped = {name: v.replace("\\", "\\\\").replace("'", "\\'") for name, v in variables.items()}
    _create(DOTENV, "".join(f"{name}='{value}'\n" for name, value in escaped.items()), 0o600)
    return [path, DOTENV]


def _create(path: Path, text: str, mode: int) -> None:
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
        with open(descriptor, "w", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise Misconfigured(f"Cannot write {path}: {error.strerror}.") from None
