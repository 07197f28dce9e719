"""A Slack workspace on loopback: the Web API, Socket Mode and signed webhooks."""

from tests.simulators.slack.server import SlackSimulator

__all__ = ["SlackSimulator"]
