"""Turns a draft into Settings, or into one error that lists everything wrong with it."""

import re
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from pydantic import BaseModel, SecretStr, ValidationError

from postgate.adapters.registry import agent_class, platform_class
from postgate.domain.errors import Misconfigured
from postgate.domain.policy import DEFAULT_TENANT
from postgate.settings.draft import Draft, Key, shown
from postgate.settings.model import Settings
from postgate.settings.shaping import shape

Model = TypeVar("Model", bound=BaseModel)
Sections = dict[str, dict[str, Any]]

_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
_ID_LISTS = ("allow", "chats", "approvers", "admins")


def validate(draft: Draft) -> Settings:
    groups = ("channels", "agents", "tenants", "callbacks")
    written = {group: _named_sections(draft, group) for group in groups}
    top = shape(draft.data | written | {"channels": {}, "agents": {}}, Settings, (), draft)
    settings = _build(Settings, top, (), draft)

    agents_of: dict[str, list[str]] = {tenant: [] for tenant in (DEFAULT_TENANT, *top["tenants"])}
    agents, channels = {}, {}
    for name, section in written["agents"].items():
        key = ("agents", name)
        if tenant := _tenant(section, agents_of, key, draft):
            agents_of[tenant].append(name)
        if model := _adapter_model(section, "kind", agent_class, key, draft):
            agents[name] = _build(model, shape(section, model, key, draft), key, draft)
    for name, section in written["channels"].items():
        key = ("channels", name)
        if model := _adapter_model(section, "platform", platform_class, key, draft):
            channel = shape(section, model, key, draft)
            _check_ids(channel, key, draft)
            if tenant := _tenant(channel, agents_of, key, draft):
                _assign_agents(channel, tenant, agents_of, key, draft)
            channels[name] = _build(model, channel, key, draft)
    for name, section in written["callbacks"].items():
        _tenant(section, agents_of, ("callbacks", name), draft)

    if settings:
        _check_tokens(settings, draft)
    draft.raise_problems()
    assert settings is not None
    return settings.model_copy(update={"channels": channels, "agents": agents})


def _named_sections(draft: Draft, group: str) -> Sections:
    written = draft.data.get(group) or {}
    if not isinstance(written, Mapping):
        draft.complain((group,), "must be a section of names, each with its settings under it")
        return {}
    sections = {}
    for name, section in written.items():
        if not _NAME.fullmatch(name):
            draft.complain((group, name), "a name has up to 64 letters, digits, - and _")
        if not section or isinstance(section, Mapping):
            sections[name] = dict(section or {})
        else:
            draft.complain(
                (group, name), f"expected a name with its settings under it, as in {group}.NAME.KEY"
            )
    return sections


def _adapter_model(
    section: dict[str, Any], field: str, find: Callable[[str], Any], key: Key, draft: Draft
) -> type[BaseModel] | None:
    section[field] = str(shape(section.get(field), str, (*key, field), draft) or "").lower()
    try:
        model: type[BaseModel] = find(section[field]).Settings
    except Misconfigured as error:
        draft.complain((*key, field), str(error))
        return None
    return model


def _build(model: type[Model], data: dict[str, Any], key: Key, draft: Draft) -> Model | None:
    try:
        return model.model_validate(data)
    except ValidationError as error:
        for detail in error.errors(include_input=False, include_url=False):
            problem = detail["msg"].removeprefix("Value error, ").removeprefix("Input ")
            where = (*key, *(part for part in detail["loc"] if part != "[key]"))
            draft.complain(where, "missing" if detail["type"] == "missing" else problem)
        return None


def _tenant(
    section: dict[str, Any], declared: Mapping[str, object], key: Key, draft: Draft
) -> str | None:
    tenant = str(section.get("tenant") or DEFAULT_TENANT)
    if tenant in declared:
        return tenant
    draft.complain((*key, "tenant"), f"{shown(tenant)} is not declared under tenants")
    return None


def _assign_agents(
    channel: dict[str, Any], tenant: str, agents_of: dict[str, list[str]], key: Key, draft: Draft
) -> None:
    own = agents_of[tenant]
    choices = f"choose one of {', '.join(own)}" if own else "add one under agents"
    if not own and len(agents_of) > 1:
        choices += f" for tenant {tenant}"
    if not channel.get("agent") and len(own) == 1:
        channel["agent"] = own[0]
    elif not channel.get("agent"):
        draft.complain((*key, "agent"), f"the channel has no agent; {choices}")
    routes = {(*key, "routes", i): dict(route) for i, route in enumerate(channel.get("routes", ()))}
    for place, section in {key: channel, **routes}.items():
        if section.get("agent") is None or (agent := str(section["agent"])) in own:
            continue
        owner = next((other for other, names in agents_of.items() if agent in names), None)
        problem = f"belongs to tenant {owner}, not {tenant}" if owner else "is not an agent"
        draft.complain((*place, "agent"), f"{shown(agent)} {problem}; {choices}")


def _check_ids(channel: dict[str, Any], key: Key, draft: Draft) -> None:
    """Ids that ran together would match nobody, without a word."""
    for field in _ID_LISTS:
        for index, entry in enumerate(channel.get(field, ())):
            if not re.fullmatch(r"[^\s,;，、\[\]]+", str(entry)):
                draft.complain((*key, field, index), "is not one id; write a list as [123, 456]")


def _check_tokens(settings: Settings, draft: Draft) -> None:
    """A token says who is calling, so it can have one owner only."""
    owners = {settings.http.token: "http.token"}
    lists: list[tuple[Key, str, tuple[SecretStr, ...]]] = [
        (("http", "read_tokens"), "http.read_tokens", settings.http.read_tokens)
    ]
    for name, tenant in settings.tenants.items():
        lists.append((("tenants", name, "tokens"), f"tenant {name}", tenant.tokens))
        lists.append((("tenants", name, "read_tokens"), f"a reader of {name}", tenant.read_tokens))
    for key, claimant, tokens in lists:
        for index, token in enumerate(tokens):
            if (owner := owners.setdefault(token, claimant)) != claimant:
                draft.complain((*key, index), f"is already used by {owner}")
