"""Gathers the settings file, .env and the environment into one draft."""

import difflib
import logging
import os
from collections.abc import Mapping
from pathlib import Path

from dotenv.parser import parse_stream
from dotenv.variables import Variable, parse_variables
from pydantic_settings import BaseSettings, DotEnvSettingsSource, EnvSettingsSource

from postgate.domain.errors import Misconfigured
from postgate.settings.document import read_document
from postgate.settings.draft import Bare, Draft, Origin
from postgate.settings.model import Settings
from postgate.settings.secret_files import SUFFIX
from postgate.settings.shaping import from_json

log = logging.getLogger(__name__)

PREFIX = "POSTGATE_"
CONFIG = f"{PREFIX}CONFIG"
DOTENV = Path(".env")
USUAL_FILES = (Path("postgate.yaml"), Path("postgate.yml"))

# How many levels are certainly sections, whatever the adapter. They may be given as JSON.
_SECTION_DEPTH = {"http": 1, "channels": 2, "agents": 2, "tenants": 2}


def read_sources(config: Path | None) -> Draft:
    dotenv = _ours(_read_dotenv())
    environment = _ours(EnvSettingsSource(BaseSettings, case_sensitive=True).env_vars)
    path = config or _find_file(environment.get(CONFIG) or dotenv.get(CONFIG))
    draft = read_document(path) if path else Draft()
    for variables, place in ((dotenv, f" in {DOTENV}"), (environment, "")):
        # Sorted, so that a whole section comes before the single keys in it.
        for name, value in sorted(variables.items()):
            if name != CONFIG:
                _merge_variable(draft, name, value, Origin(name + place))
    return draft


def _read_dotenv() -> Mapping[str, str | None]:
    try:
        if DOTENV.is_file():
            _refuse_what_would_be_skipped()
        return DotEnvSettingsSource(
            BaseSettings, env_file=DOTENV, env_file_encoding="utf-8-sig", case_sensitive=True
        ).env_vars
    except OSError as error:
        raise Misconfigured(f"Cannot read {DOTENV}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise Misconfigured(f"{DOTENV} is not UTF-8 text. Save it as UTF-8.") from None


def _refuse_what_would_be_skipped() -> None:
    """A `database_url` that went missing this way would quietly become the embedded database."""
    defined = set(os.environ)
    with DOTENV.open(encoding="utf-8-sig") as file:
        for key, value, (text, line), unreadable in parse_stream(file):
            line += text[: len(text) - len(text.lstrip())].count("\n")
            place = f"{DOTENV}, line {line}"
            if unreadable and PREFIX in text.upper():
                raise Misconfigured(f"{place}: write NAME=value, and close any quotes")
            for each in parse_variables(value or "") if _ours({key or "": value}) else ():
                if isinstance(each, Variable) and each.default is None and each.name not in defined:
                    raise Misconfigured(f"{place}: {key} uses a ${{VARIABLE}} that is not set")
            defined.add(key or "")


def _ours(variables: Mapping[str, str | None]) -> dict[str, str]:
    return {
        name: value.strip()
        for name, value in variables.items()
        if name.upper().startswith(PREFIX) and value and value.strip()
    }


def _find_file(named: str | None) -> Path | None:
    if named:
        return Path(named).expanduser()
    found = [path for path in USUAL_FILES if path.exists()]
    if len(found) > 1:
        raise Misconfigured(f"Both {found[0]} and {found[1]} exist. Remove one, or use --config.")
    return found[0] if found else None


def _merge_variable(draft: Draft, name: str, text: str, origin: Origin) -> None:
    parts = name[len(PREFIX) :].split("__")
    top = parts[0].lower()
    if top.removesuffix(SUFFIX) not in Settings.model_fields:
        # No error, since Kubernetes and Docker add variables such as POSTGATE_PORT.
        near = [key for key in _SECTION_DEPTH if top.startswith(f"{key}_")]
        if near := near or difflib.get_close_matches(top, Settings.model_fields, cutoff=0.8):
            suffix = "__..." if near[0] in _SECTION_DEPTH else ""
            log.warning(
                "%s is ignored. Did you mean %s?", origin.label, PREFIX + near[0].upper() + suffix
            )
        return
    is_section = len(parts) <= _SECTION_DEPTH.get(top, 0)
    draft.merge(_spelled_as_in(draft, parts), from_json(text) if is_section else Bare(text), origin)


def _spelled_as_in(draft: Draft, parts: list[str]) -> tuple[str, ...]:
    """The key for a variable: MY_BOT is the file's `My-Bot` if there is one, else `my_bot`."""
    key: tuple[str, ...] = ()
    section: object = draft.data
    for part in parts:
        known = section if isinstance(section, dict) else {}
        # The keys under an agent's `env` are variables themselves.
        usual = part if key[2:] == ("env",) else part.lower()
        alike = (name for name in known if name.lower().replace("-", "_") == part.lower())
        key += (usual if usual in known else next(alike, usual),)
        section = known.get(key[-1])
    return key
