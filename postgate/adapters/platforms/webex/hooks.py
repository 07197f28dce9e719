"""The bot's webhook at Webex."""

from msgspec import Struct

from postgate.adapters.platforms.shared.webhooks import readable
from postgate.adapters.platforms.webex.api import Api, Query
from postgate.adapters.platforms.webex.settings import WebexSettings
from postgate.domain.platform import Finding

NAME = "postgate"


class _Hook(Struct, rename="camel"):
    id: str
    name: str
    target_url: str
    status: str = "active"
    secret: str | None = None


async def register(api: Api, settings: WebexSettings) -> None:
    """Also switches it on again, as Webex disables one that keeps failing."""
    url, secret = str(settings.webhook_url), settings.webhook_secret()
    wanted = {"name": NAME, "targetUrl": url, "secret": secret}
    if (hook := await _ours(api)) is None:
        events = {"resource": "messages", "event": "created"}
        await api.send("POST", api.url("webhooks"), json=wanted | events)
    elif (hook.target_url, hook.secret, hook.status) != (url, secret, "active"):
        await api.send("PUT", api.url("webhooks", hook.id), json=wanted | {"status": "active"})


async def diagnose(api: Api, settings: WebexSettings) -> Finding:
    hook = await _ours(api)
    if hook is None or hook.target_url != str(settings.webhook_url):
        return Finding("warning", "webhook_url is not registered yet; `postgate run` does that")
    if hook.status != "active":
        return Finding("problem", "Webex disabled the webhook: it cannot reach webhook_url")
    return Finding("ok", "the webhook is active")


async def _ours(api: Api) -> _Hook | None:
    query: Query | None = {}
    while query is not None:
        items, query, _ = await api.page("webhooks", query)
        for hook in readable(items, _Hook):
            if hook.name == NAME:
                return hook
    return None
