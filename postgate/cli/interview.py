"""Gathering a channel's and an agent's settings, from flags and by asking on a terminal.

What to ask is read from the adapter's own settings class, so it works for any that is installed.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, get_args

import typer
from pydantic import BaseModel, SecretStr

from postgate.adapters import registry
from postgate.domain.errors import Misconfigured
from postgate.settings import parse_settings

Flat = dict[str, str]  # the keys of inner sections have dots
Section = dict[str, Any]  # with secrets as SecretStr

_DEMO = {"agents": {"main": {"kind": "demo"}}}
_SIDE_EFFECTS = """
A bare model only writes text, so an interrupted turn can be run again.
An agent may send mail or change files, so it must not be.
Is this endpoint an agent with side effects?"""


class _Field(NamedTuple):
    key: str
    required: bool
    secret: bool


def assignments(written: list[str] | None, **flags: str | None) -> Flat:
    if any("=" not in each for each in written or ()):
        raise Misconfigured("--set and --agent-set take KEY=VALUE.")
    given = {key: value for key, value in flags.items() if value is not None}
    return given | dict(each.split("=", 1) for each in written or ())


class Interview:
    def __init__(self, *, asking: bool) -> None:
        self._asking = asking

    def channel(self, name: str | None, given: Flat) -> tuple[str, Section]:
        platform = self._choose(given, "platform", registry.platform_names(), "")
        name = name or platform
        section = self._complete(
            registry.platform_class(platform).Settings,
            given | {"platform": platform},
            lambda section: _DEMO | {"channels": {name: section}},
            "--set",
            {} if platform == "web" else {"allow": "Sender ids to let in (Enter: pair later)"},
        )
        if allow := section.get("allow"):
            section["allow"] = [id.strip() for id in allow.split(",")]
        return name, section

    def agent(self, given: Flat, side_effects: bool | None) -> Section:
        kind = self._choose(given, "kind", registry.agent_kinds(), "openai")
        model = registry.agent_class(kind).Settings
        section = self._complete(
            model,
            given | {"kind": kind},
            lambda section: {"agents": {"main": section}},
            "--agent-set",
            {"api_key": "api_key (Enter: none)"} if "api_key" in model.model_fields else {},
        )
        if side_effects is None and kind == "openai" and self._asking and "rerun" not in section:
            side_effects = typer.confirm(_SIDE_EFFECTS, default=None)
        return section | {"rerun": False} if side_effects else section

    def _choose(self, given: Flat, key: str, choices: list[str], default: str) -> str:
        choice = given.get(key, "" if self._asking else default).lower()
        while choice not in choices:
            if not self._asking:
                raise Misconfigured(f"Give --{key}, one of {', '.join(choices)}.")
            typer.echo(f"Choose from {', '.join(choices)}.")
            label = "Platform" if key == "platform" else "Kind of agent"
            choice = typer.prompt(label, default or None).strip().lower()
        return choice

    def _complete(
        self,
        model: type[BaseModel],
        given: Flat,
        within: Callable[[Section], Section],
        flag: str,
        optional: dict[str, str],
    ) -> Section:
        fields = list(_fields(model))
        secrets = {field.key for field in fields if field.secret}
        questions = {field.key: field.key for field in fields if field.required}
        if not questions.keys() - given.keys() and not secrets & given.keys():
            # It needs one of several credentials, if any.
            questions |= {f.key: f"{f.key} (Enter: none)" for f in fields if f.secret}
        questions = {k: text for k, text in (questions | optional).items() if k not in given}
        answers: Flat = {}
        while True:
            for key, question in questions.items() if self._asking else ():
                hidden = key in secrets
                before = answers.get(key, "")
                shown = bool(before) and not hidden
                answers[key] = typer.prompt(question, before, hidden, show_default=shown).strip()
            flat = {key: value for key, value in (given | answers).items() if value}
            try:
                parse_settings(within(_nested(flat, set())))
                return _nested(flat, secrets)
            except Misconfigured as error:
                if not (self._asking and questions):
                    raise Misconfigured(f"{error}\nGive a setting with {flag} KEY=VALUE.") from None
                typer.echo(error, err=True)


def _fields(model: type[BaseModel], prefix: str = "", required: bool = True) -> Iterator[_Field]:
    for name, field in model.model_fields.items():
        kind, needed = field.annotation, required and field.is_required()
        if isinstance(kind, type) and issubclass(kind, BaseModel):
            yield from _fields(kind, f"{prefix}{name}.", needed)
        else:
            yield _Field(prefix + name, needed, _holds_secret(kind))


def _holds_secret(kind: object) -> bool:
    return kind is SecretStr or any(map(_holds_secret, get_args(kind)))


def _nested(flat: Flat, secrets: set[str]) -> Section:
    nested: Section = {}
    for key in sorted(flat, key=lambda key: key not in ("platform", "kind")):
        *outer, name = key.split(".")
        section = nested
        for each in outer:
            if not isinstance(section := section.setdefault(each, {}), dict):
                raise Misconfigured(f"{each} is given both as a value and as a section.")
        is_secret = key in secrets or ".".join(outer) in secrets
        section[name] = SecretStr(flat[key]) if is_secret else flat[key]
    return nested
