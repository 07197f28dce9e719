"""Discord's rate buckets, as its replies describe them.

A 429 counts towards a ban of the IP address, so a call that is sure to get one is not made.
"""

import time

import httpx

from postgate.adapters.platforms.discord.recent import Recent
from postgate.adapters.platforms.shared.calls import parse


class Buckets:
    def __init__(self) -> None:
        self._of_route: dict[str, str] = {}
        self._empty_until: Recent[tuple[str, str], float] = Recent()

    def wait_s(self, route: str, channel: str) -> float:
        bucket = self._of_route.get(route, route)
        return max(0.0, self._empty_until.get((bucket, channel), 0.0) - time.monotonic())

    def learn(self, route: str, channel: str, headers: httpx.Headers) -> None:
        bucket = self._of_route[route] = headers.get(
            "x-ratelimit-bucket", self._of_route.get(route, route)
        )
        if headers.get("x-ratelimit-remaining") == "0":
            reset_s = parse(headers.get("x-ratelimit-reset-after", ""), float) or 0.0
            self._empty_until[bucket, channel] = time.monotonic() + reset_s
