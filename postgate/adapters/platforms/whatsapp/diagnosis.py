"""What `postgate doctor` checks of a WhatsApp number."""

from msgspec import Struct, field

from postgate.adapters.platforms.meta.graph import Graph
from postgate.adapters.platforms.shared.calls import Failed, redact
from postgate.domain.platform import Finding


class _Issue(Struct):
    error_description: str = ""
    possible_solution: str = ""


class _Entity(Struct):
    errors: list[_Issue] = []
    additional_info: list[str] = []


class _Health(Struct):
    can_send_message: str = ""
    entities: list[_Entity] = []


class _Number(Struct):
    health_status: _Health = field(default_factory=_Health)
    webhook_configuration: dict[str, str] = {}


async def diagnose(graph: Graph, number_id: str) -> list[Finding]:
    try:
        number = await graph.get(number_id, _Number, fields="health_status,webhook_configuration")
    except Failed as failed:
        needs = "the token may lack whatsapp_business_management"
        return [Finding("warning", f"cannot check the number; {needs}: {failed}")]
    return [_sending(number.health_status), _receiving(number.webhook_configuration)]


def _sending(health: _Health) -> Finding:
    if health.can_send_message == "AVAILABLE":
        return Finding("ok", "the number can send messages")
    reasons = [info for entity in health.entities for info in entity.additional_info] + [
        f"{issue.error_description} {issue.possible_solution}"
        for entity in health.entities
        for issue in entity.errors
    ]
    said = redact(" ".join(reasons)) or "Meta gives no reason"
    if health.can_send_message == "BLOCKED":
        return Finding("problem", f"sending is blocked: {said}")
    return Finding("warning", f"sending may be limited: {said}")


def _receiving(addresses: dict[str, str]) -> Finding:
    for level in ("phone_number", "whatsapp_business_account", "application"):
        if address := addresses.get(level):
            return Finding("ok", f"webhooks go to {address.partition('?')[0]}")
    return Finding("problem", "the app has no callback URL; set one and subscribe to `messages`")
