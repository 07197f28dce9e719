"""What a conversation keeps between turns, as a pure function of its events."""

from typing import Any

from msgspec import Struct, field
from msgspec.structs import replace

from postgate.domain import events as e


class Conversation(Struct, frozen=True):
    since: int = 0  # history starts after this event
    title: str = ""
    opening: tuple[tuple[str, str], ...] = ()  # role and text, for one that began as a copy
    agent: str | None = None
    allowed: frozenset[str] = frozenset()
    sessions: dict[str, Any] = field(default_factory=dict)  # by agent


def evolve(conversation: Conversation, record: e.Record) -> Conversation:
    body = record.body
    match event := record.event:
        case e.ConversationBegun():
            opening = tuple((role, text) for role, text in body.data or ())
            return Conversation(record.seq, body.name, opening, conversation.agent)
        case e.AgentChosen():
            return replace(conversation, agent=event.agent)
        case e.ActionAllowed():
            return replace(conversation, allowed=conversation.allowed | {event.action})
        case e.SessionRemembered():
            return replace(conversation, sessions={**conversation.sessions, event.agent: body.data})
    return conversation
