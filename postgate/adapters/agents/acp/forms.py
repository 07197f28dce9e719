"""An agent's form, put to the person one field at a time."""

import math
from contextlib import suppress
from typing import Any

from postgate.domain.agent import Json, Reply

DECLINED = {"action": "decline"}


async def fill_form(params: Json, reply: Reply) -> Json:
    match params:
        case {"mode": "form", "message": str(message), "requestedSchema": dict(schema)}:
            fields = schema.get("properties")
        case _:
            return DECLINED
    if not isinstance(fields, dict) or not fields:
        return (
            {"action": "accept"} if await reply.ask(message, ("Yes", "No")) == "Yes" else DECLINED
        )
    content = {}
    for name, field in fields.items():
        if not isinstance(field, dict):
            return DECLINED
        label = field.get("description") or field.get("title") or (name if len(fields) > 1 else "")
        choices = _choices(field)
        answer = await reply.ask(f"{message}\n\n{label}".strip(), tuple(choices))
        if answer is None:
            return {"action": "cancel"}
        if (value := _value(field, choices, answer)) is not None:
            content[name] = value
        elif name in (schema.get("required") or ()):
            return DECLINED
        message = ""
    return {"action": "accept", "content": content}


def _choices(field: Json) -> dict[str, Any]:
    """Values by their labels."""
    match field:
        case {"type": "boolean"}:
            return {"Yes": True, "No": False}
        case {"type": "array", "items": dict(items)}:
            return {label: [value] for label, value in _choices(items).items()}
        case {"enum": list(values)}:
            return {str(value): value for value in values}
        case {"oneOf": list(options)} | {"anyOf": list(options)}:
            titled = (option for option in options if isinstance(option, dict))
            return {str(option.get("title")): option.get("const") for option in titled}
    return {}


def _value(field: Json, choices: dict[str, Any], answer: str) -> Any:
    """None if the answer does not fit the field."""
    if choices:
        return {label.casefold(): value for label, value in choices.items()}.get(answer.casefold())
    with suppress(ValueError):
        match field.get("type"):
            case "string":
                return answer
            case "integer":
                return int(answer)
            case "number" if math.isfinite(number := float(answer)):
                return number
    return None
