"""Telegram, through the Bot API."""

from postgate.adapters.platforms.telegram.adapter import Telegram

__all__ = ["Telegram"]
