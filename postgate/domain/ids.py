"""Ids and digests. They are derived, not drawn, so that a simulation replays from its seed."""

from hashlib import blake2b


def digest(*parts: object, length: int = 16) -> str:
    return blake2b(repr(parts).encode(), digest_size=length // 2).hexdigest()
