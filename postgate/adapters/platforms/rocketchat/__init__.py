"""Rocket.Chat, as a user with the bot role."""

from postgate.adapters.platforms.rocketchat.adapter import RocketChat

__all__ = ["RocketChat"]
