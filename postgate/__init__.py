"""A gateway between chat platforms and AI agents that shows every answer once.

The names here are for writing an agent in Python. They load on first use.
"""

from importlib import import_module

TYPE_CHECKING = False  # importing `typing` would cost more than all the rest
if TYPE_CHECKING:
    from postgate.adapters.agents.turn import BlockingTurn, Turn, TurnOver
    from postgate.domain.agent import Attachment, Said
    from postgate.domain.inbound import Sender
else:

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module 'postgate' has no attribute {name!r}")
        return getattr(import_module(_HOMES[name]), name)


__all__ = ["Attachment", "BlockingTurn", "Said", "Sender", "Turn", "TurnOver"]

_HOMES = {
    "Attachment": "postgate.domain.agent",
    "BlockingTurn": "postgate.adapters.agents.turn",
    "Said": "postgate.domain.agent",
    "Sender": "postgate.domain.inbound",
    "Turn": "postgate.adapters.agents.turn",
    "TurnOver": "postgate.adapters.agents.turn",
}
