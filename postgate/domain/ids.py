"""Ids and digests. They are derived, not drawn, so that a simulation replays from its seed."""

from hashlib import blake2b


def digest(*parts: object, length: int = 16) -> str:
    return blake2b(repr(parts).encode(), digest_size=length // 2).hexdigest()


def attempt_key(post: str, number: int, at: float) -> str:
    """24 characters, from which the post can be told when a platform sends the key back."""
    return post.removeprefix("p_") + digest(number, at, length=8)


def post_of_key(key: str) -> str:
    return f"p_{key[:-8]}"
