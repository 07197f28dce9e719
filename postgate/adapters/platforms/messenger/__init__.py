"""Messenger, as a Facebook Page."""

from postgate.adapters.platforms.messenger.adapter import Messenger

__all__ = ["Messenger"]
