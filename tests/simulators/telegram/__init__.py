"""Telegram's Bot API on loopback, with people to talk to and faults to script."""

from tests.simulators.telegram.chats import ADA, BASIC_GROUP, BO, CY, SUPERGROUP, Person, Posted
from tests.simulators.telegram.faults import Call, Drop, Flood, Hang, Refuse, ServerError
from tests.simulators.telegram.simulator import TelegramSimulator

__all__ = [
    "ADA",
    "BASIC_GROUP",
    "BO",
    "CY",
    "SUPERGROUP",
    "Call",
    "Drop",
    "Flood",
    "Hang",
    "Person",
    "Posted",
    "Refuse",
    "ServerError",
    "TelegramSimulator",
]
