"""Microsoft Teams, through the Bot Framework's connector."""

from postgate.adapters.platforms.teams.adapter import Teams

__all__ = ["Teams"]
