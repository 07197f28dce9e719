"""XMPP, read through the server's message archive."""

from postgate.adapters.platforms.xmpp.adapter import XMPP

__all__ = ["XMPP"]
