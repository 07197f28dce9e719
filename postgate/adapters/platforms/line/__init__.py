"""LINE, through the Messaging API."""

from postgate.adapters.platforms.line.adapter import Line

__all__ = ["Line"]
