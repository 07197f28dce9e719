"""A Discord on loopback: the HTTP API, the Gateway and the file host."""

from tests.simulators.discord.simulator import DiscordSimulator
from tests.simulators.discord.world import ADA, BO, BOT, GUILD, PERMISSIONS, TOKEN, ApiError

__all__ = ["ADA", "BO", "BOT", "GUILD", "PERMISSIONS", "TOKEN", "ApiError", "DiscordSimulator"]
