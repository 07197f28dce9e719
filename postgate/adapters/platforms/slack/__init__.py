"""Slack, over Socket Mode or the Events API."""

from postgate.adapters.platforms.slack.adapter import Slack

__all__ = ["Slack"]
