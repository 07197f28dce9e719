"""Signal, through the HTTP interface of a signal-cli daemon."""

from postgate.adapters.platforms.signal.adapter import Signal

__all__ = ["Signal"]
