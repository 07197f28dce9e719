"""Mattermost, as a bot account."""

from postgate.adapters.platforms.mattermost.adapter import Mattermost

__all__ = ["Mattermost"]
