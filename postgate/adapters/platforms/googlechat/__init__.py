"""Google Chat, as a Chat app with an HTTP endpoint."""

from postgate.adapters.platforms.googlechat.adapter import GoogleChat

__all__ = ["GoogleChat"]
