"""LangGraph's interrupts, which hand the graph whatever the client sends, unchecked.

A graph that says `if interrupt("Delete it?")` would take the text "no" for a yes, and the
protocol's "cancelled" too. So only an interrupt that describes its answer is ever resumed.
"""

import json
from contextlib import suppress
from typing import Any

import msgspec

from postgate.adapters.agents.agui.interrupts import Interrupt, Interview
from postgate.domain.agent import AgentFailed

INTERRUPT_EVENT = "on_interrupt"


class Action(msgspec.Struct):
    name: str
    args: Any = None


def interrupt_from(value: Any, raw_event: Any) -> Interrupt:
    """The standard form of a custom event, whose value is text or JSON inside text."""
    if isinstance(value, str) and value.startswith("{"):
        with suppress(ValueError, RecursionError):
            value = json.loads(value)
    origin = raw_event if isinstance(raw_event, dict) else {}
    fields = value if isinstance(value, dict) else {"message": value}
    message = fields.get("message") or fields.get("question")
    standard = {
        # With one interrupt open, the server does not look at the id.
        "id": origin.get("id") or INTERRUPT_EVENT,
        "message": message if isinstance(message, str) else json.dumps(value, ensure_ascii=False),
        "toolCallId": fields.get("toolCallId") or fields.get("tool_call_id"),
        "expiresAt": fields.get("expiresAt") or fields.get("expires_at"),
        "responseSchema": fields.get("responseSchema")
        or fields.get("response_schema")
        or origin.get("response_schema"),
        "metadata": {"langgraph": {"raw": value}},
    }
    return msgspec.convert(standard, Interrupt)


def is_graphs(interrupt: Interrupt) -> bool:
    origin = (interrupt.metadata or {}).get("langgraph")
    return isinstance(origin, dict) and "raw" in origin


async def payload(interrupt: Interrupt, interview: Interview) -> Any:
    if actions := _actions(interrupt):
        decisions = []
        for index, action in enumerate(actions):
            arguments = json.dumps(action.args, ensure_ascii=False)
            approved = await interview.approve(action.name, arguments, str(index))
            decisions.append({"type": "approve" if approved else "reject"})
        return {"decisions": decisions}
    if not interrupt.response_schema:
        raise AgentFailed(
            "the graph paused without describing the answer it wants; "
            'put a "responseSchema" in the value given to interrupt()'
        )
    return await interview.payload()


def _actions(interrupt: Interrupt) -> list[Action]:
    """The tool calls that LangChain's HumanInTheLoopMiddleware holds back."""
    try:
        raw = (interrupt.metadata or {})["langgraph"]["raw"]
        return msgspec.convert(raw["action_requests"], list[Action])
    except (KeyError, TypeError, msgspec.ValidationError):
        return []
