"""What `postgate doctor` checks of a Page."""

from msgspec import Struct

from postgate.adapters.platforms.meta.graph import Graph
from postgate.adapters.platforms.shared.calls import Failed
from postgate.domain.platform import Finding

# Each webhook field, and what goes wrong without it.
_FIELDS = {
    "messages": "the bot hears nothing",
    "message_echoes": "a send whose reply is lost will be repeated",
    "messaging_postbacks": "buttons do nothing",
    "message_deliveries": "deliveries are not recorded",
}


class _App(Struct):
    id: str
    subscribed_fields: list[str] = []


class _Apps(Struct):
    data: list[_App]


async def diagnose(graph: Graph, page_id: str) -> list[Finding]:
    try:
        ours = await graph.get("app", _App)
        apps = await graph.get(f"{page_id}/subscribed_apps", _Apps)
    except Failed as failed:
        needs = "the token may lack pages_manage_metadata"
        return [Finding("warning", f"cannot check the Page's subscriptions; {needs}: {failed}")]
    subscribed = {name for app in apps.data if app.id == ours.id for name in app.subscribed_fields}
    return [
        Finding(
            "warning" if name == "message_deliveries" else "problem",
            f"the Page is not subscribed to {name}, so {effect}",
        )
        for name, effect in _FIELDS.items()
        if name not in subscribed
    ] or [Finding("ok", "the Page is subscribed to every webhook field that postgate uses")]
