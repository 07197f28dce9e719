"""Feishu's server API, long connection and webhooks, on loopback."""

from tests.simulators.feishu.chats import ADA, APP_ID, APP_SECRET, BOT
from tests.simulators.feishu.events import ENCRYPT_KEY, VERIFICATION_TOKEN
from tests.simulators.feishu.simulator import FeishuSimulator

__all__ = [
    "ADA",
    "APP_ID",
    "APP_SECRET",
    "BOT",
    "ENCRYPT_KEY",
    "VERIFICATION_TOKEN",
    "FeishuSimulator",
]
