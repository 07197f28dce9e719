"""Matrix, through the client-server API of any homeserver."""

from postgate.adapters.platforms.matrix.platform import Matrix

__all__ = ["Matrix"]
