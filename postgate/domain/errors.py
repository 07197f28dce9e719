"""Failures whose message is written for the operator. It names the cause and holds no secret."""


class PostgateError(Exception):
    """Printed as one message, without a traceback."""


class Misconfigured(PostgateError):
    """A setting, token or permission is wrong. Trying again will not help until it is mended."""


class Unreachable(PostgateError):
    """A platform, agent or database is down or overloaded. It may come back by itself."""

    def __init__(self, message: str, wait_s: float = 0.0) -> None:
        super().__init__(message)
        self.wait_s = wait_s  # how long it asked to be left alone, if it said
