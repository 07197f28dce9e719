"""DingTalk, through an internal app's robot in Stream mode."""

from postgate.adapters.platforms.dingtalk.adapter import DingTalk

__all__ = ["DingTalk"]
