"""A Slack workspace on loopback: the Web API, Socket Mode and signed webhooks."""

from tests.simulators.slack.server import Fault, SlackSimulator

__all__ = ["Fault", "SlackSimulator"]
