"""SMS, through Twilio."""

from postgate.adapters.platforms.sms.adapter import SMS

__all__ = ["SMS"]
