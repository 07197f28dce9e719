"""Email: in by IMAP, out by SMTP."""

from postgate.adapters.platforms.email.adapter import Email

__all__ = ["Email"]
