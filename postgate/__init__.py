"""A gateway between chat platforms and AI agents that shows every answer once.

The names here are for writing an agent in Python, and for sending from other programs. They load
on first use.
"""

from importlib import import_module

TYPE_CHECKING = False  # importing `typing` would cost more than all the rest
if TYPE_CHECKING:
    from postgate.adapters.agents.turn import BlockingTurn, Turn, TurnOver
    from postgate.domain.agent import Attachment, Said
    from postgate.domain.errors import PostgateError, Unreachable
    from postgate.domain.inbound import Sender
    from postgate.domain.requests import BadRequest, KeyConflict, UnknownTarget
    from postgate.gateway.client import Client, NewFile
    from postgate.store.enqueueing import enqueue, enqueue_async
else:

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module 'postgate' has no attribute {name!r}")
        return getattr(import_module(_HOMES[name]), name)


__all__ = [
    "Attachment",
    "BadRequest",
    "BlockingTurn",
    "Client",
    "KeyConflict",
    "NewFile",
    "PostgateError",
    "Said",
    "Sender",
    "Turn",
    "TurnOver",
    "UnknownTarget",
    "Unreachable",
    "enqueue",
    "enqueue_async",
]

_HOMES = {
    "Attachment": "postgate.domain.agent",
    "BadRequest": "postgate.domain.requests",
    "BlockingTurn": "postgate.adapters.agents.turn",
    "Client": "postgate.gateway.client",
    "KeyConflict": "postgate.domain.requests",
    "NewFile": "postgate.gateway.client",
    "PostgateError": "postgate.domain.errors",
    "Said": "postgate.domain.agent",
    "Sender": "postgate.domain.inbound",
    "Turn": "postgate.adapters.agents.turn",
    "TurnOver": "postgate.adapters.agents.turn",
    "UnknownTarget": "postgate.domain.requests",
    "Unreachable": "postgate.domain.errors",
    "enqueue": "postgate.store.enqueueing",
    "enqueue_async": "postgate.store.enqueueing",
}
