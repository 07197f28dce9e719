"""Discord, through its Gateway and HTTP API."""

from postgate.adapters.platforms.discord.adapter import Discord

__all__ = ["Discord"]
