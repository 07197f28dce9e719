"""iMessage, through a BlueBubbles server on a Mac."""

from postgate.adapters.platforms.imessage.adapter import IMessage

__all__ = ["IMessage"]
