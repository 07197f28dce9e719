"""Feishu and Lark, through a custom app's bot."""

from postgate.adapters.platforms.feishu.adapter import Feishu

__all__ = ["Feishu"]
