"""Settings from postgate.yaml, .env and the environment, checked as a whole."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from postgate.settings.draft import Draft, Origin
from postgate.settings.model import HttpSettings, Settings, TenantSettings
from postgate.settings.sources import read_sources
from postgate.settings.validation import validate

__all__ = ["HttpSettings", "Settings", "TenantSettings", "load_settings", "parse_settings"]


def load_settings(
    config: Path | None = None,
    *,
    overrides: Mapping[str, Any] | None = None,
    adapters: bool = True,
) -> Settings:
    """Merge the file, .env, the environment and `overrides`, key by key. Later ones win.

    Without `adapters`, channels and agents are left out, and no adapter is imported.
    Raises one Misconfigured that lists every problem.
    """
    draft = read_sources(config)
    draft.merge((), overrides or {}, Origin("the command line"))
    if not adapters:
        draft.data.pop("channels", None)
        draft.data.pop("agents", None)
    return validate(draft)


def parse_settings(data: Mapping[str, Any]) -> Settings:
    """Validate `data` alone, reading no file and no variable."""
    draft = Draft()
    draft.merge((), data, Origin(""))
    return validate(draft)
