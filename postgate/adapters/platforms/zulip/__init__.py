"""Zulip, as a generic bot."""

from postgate.adapters.platforms.zulip.adapter import Zulip

__all__ = ["Zulip"]
