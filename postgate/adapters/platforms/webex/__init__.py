"""Webex, as a bot with webhooks."""

from postgate.adapters.platforms.webex.adapter import Webex

__all__ = ["Webex"]
