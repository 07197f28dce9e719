"""IRC, with the IRCv3 extensions that prove who is speaking."""

from postgate.adapters.platforms.irc.adapter import IRC

__all__ = ["IRC"]
