"""ntfy, where a topic is a chat."""

from postgate.adapters.platforms.ntfy.adapter import Ntfy

__all__ = ["Ntfy"]
