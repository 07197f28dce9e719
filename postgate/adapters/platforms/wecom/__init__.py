"""WeCom, as an AI bot on a long connection."""

from postgate.adapters.platforms.wecom.adapter import WeCom

__all__ = ["WeCom"]
