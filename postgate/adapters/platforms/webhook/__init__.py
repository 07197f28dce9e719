"""Any system that can send and take signed JSON."""

from postgate.adapters.platforms.webhook.adapter import SignedWebhook

__all__ = ["SignedWebhook"]
