"""Checking the address, key and model name against the server's list of models."""

from typing import Any

from postgate.adapters.agents.openai.settings import OpenAISettings
from postgate.adapters.agents.remote import CHECK_TIMEOUT_S, Refused, Remote
from postgate.domain.agent import AgentFailed, AgentInterrupted
from postgate.domain.errors import Unreachable

MAX_NAMES_SHOWN = 10
# vLLM and Ollama serve only what they list. Others take aliases, or ignore the name.
_OWNERS_WITH_WHOLE_LISTS = ("vllm", "library")
# 403: a key may be allowed to chat but not to list.
_NO_LIST = (400, 403, 404, 405)


async def describe(remote: Remote, settings: OpenAISettings) -> str:
    line = f"{settings.model} at {remote.address}"
    models = await _listed(remote, "/models")
    await _check_key(remote, "/responses" if settings.api == "responses" else "/chat/completions")
    if models is None:
        if "/v1" in remote.address:
            return f"{line} (the server lists no models, so the name is unchecked)"
        if await _listed(remote, "/v1/models") is not None:
            raise AgentFailed(f"base_url lacks /v1: use {remote.address.rstrip('/')}/v1")
        return f"{line} (the server lists no models; base_url usually ends in /v1)"
    names = [str(model.get("id")) for model in models]
    wanted = settings.model.lower()
    if any(name.lower() in (wanted, f"{wanted}:latest") for name in names):
        return line
    listing = remote.cause(", ".join(names[:MAX_NAMES_SHOWN])) or "none"
    if len(names) > MAX_NAMES_SHOWN:
        listing += f" and {len(names) - MAX_NAMES_SHOWN} more"
    if any(model.get("owned_by") in _OWNERS_WITH_WHOLE_LISTS for model in models):
        raise AgentFailed(f"{remote.address} has no model {settings.model}; it has {listing}")
    return f"{line} (the server may accept this name, but lists {listing})"


async def _check_key(remote: Remote, path: str) -> None:
    """Some servers list their models to anyone. An empty request starts no work, and is
    refused for its key before it is refused for being empty."""
    try:
        await remote.call("POST", path, json={}, timeout_s=CHECK_TIMEOUT_S)
    except (AgentFailed, AgentInterrupted, Unreachable) as error:
        if isinstance(error, Refused) and error.status == 401:
            raise


async def _listed(remote: Remote, path: str) -> list[dict[str, Any]] | None:
    try:
        listing = await remote.call("GET", path, timeout_s=CHECK_TIMEOUT_S)
    except Refused as refusal:
        if refusal.status in _NO_LIST:
            return None
        raise
    except AgentFailed:  # a web page, or JSON of another shape
        return None
    models = listing.get("data")
    return [m for m in models if isinstance(m, dict)] if isinstance(models, list) else None
