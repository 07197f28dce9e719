"""QQ, as an official bot in one-to-one chats and groups."""

from postgate.adapters.platforms.qq.adapter import QQ

__all__ = ["QQ"]
