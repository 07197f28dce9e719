"""The protocol's events, as far as they are read."""

from typing import Any, Literal

import msgspec

from postgate.adapters.agents.agui.interrupts import Interrupt
from postgate.adapters.agents.agui.thread import Message


class Outcome(msgspec.Struct, rename="camel"):
    type: Literal["success", "interrupt", "cancelled"] = "success"
    interrupts: list[Interrupt] = []
    pending_tool_call_ids: list[str] | None = None


class FunctionShape(msgspec.Struct):
    name: str
    arguments: str


class CallShape(msgspec.Struct):
    id: str
    function: FunctionShape


class MessageShape(msgspec.Struct, rename="camel"):
    """What is relied on in a snapshot's messages, which are otherwise kept as they come."""

    id: str
    role: str
    tool_calls: list[CallShape] | None = None
    tool_call_id: str | None = None


class Event(msgspec.Struct, rename="camel"):
    """The fields of all the events that matter here."""

    type: str
    subagent_run_id: str | None = None
    message_id: str | None = None
    role: str | None = None
    delta: str | list[dict[str, Any]] | None = None
    tool_call_id: str | None = None
    tool_call_name: str | None = None
    parent_message_id: str | None = None
    content: Any = None
    entity_id: str = ""
    encrypted_value: str = ""
    snapshot: Any = None
    messages: list[Message] = []
    name: str | None = None
    description: str | None = None
    value: Any = None
    raw_event: Any = None
    outcome: Outcome | None = None
