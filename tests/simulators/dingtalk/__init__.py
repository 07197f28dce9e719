"""DingTalk's robot and card APIs and Stream mode, on loopback."""

from tests.simulators.dingtalk.api import CLIENT_ID, CLIENT_SECRET, TEMPLATE
from tests.simulators.dingtalk.simulator import ADA, DingTalkSimulator

__all__ = ["ADA", "CLIENT_ID", "CLIENT_SECRET", "TEMPLATE", "DingTalkSimulator"]
