"""WhatsApp, through Meta's Cloud API."""

from postgate.adapters.platforms.whatsapp.adapter import WhatsApp

__all__ = ["WhatsApp"]
