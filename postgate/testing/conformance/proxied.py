"""Faults for any platform that is reached by HTTP and WebSockets."""

import math
from abc import abstractmethod
from collections.abc import Mapping

import anyio

from postgate.testing.conformance import proxy as wire
from postgate.testing.conformance.harness import Fault, Harness
from postgate.testing.conformance.proxy import Proxy, Reply, Request


class HttpHarness(Harness):
    """Give `url` as `api_base`. The server sees that address in Host, and can hand it out."""

    url = "http://127.0.0.1"
    proxy: Proxy

    @abstractmethod
    async def serve(self) -> str:
        """Start the simulator or server, on `self.stack`, and return its own address."""

    @abstractmethod
    def is_write(self, request: Request) -> bool:
        """Whether this request shows, changes or removes a message. An upload does not."""

    @abstractmethod
    def refusal(self) -> Reply:
        """The platform's reply when the bot may not write to a chat."""

    def throttling(self, wait_s: float) -> Reply:
        """The platform's reply when it wants this wait."""
        return Reply(429, headers={"retry-after": f"{wait_s:g}"})

    async def start(self) -> None:
        self.proxy = await self.stack.enter_async_context(Proxy(await self.serve(), self.seed))
        self.url = self.proxy.url

    def fail_next(self, fault: Fault) -> None:
        self.proxy.inject(self._in_http(fault), when=self.is_write)

    def fail_randomly(self, chances: Mapping[Fault, float]) -> None:
        for fault, chance in chances.items():
            self.proxy.inject(
                self._in_http(fault), when=self.is_write, times=math.inf, chance=chance
            )

    def heal(self) -> None:
        self.proxy.heal()

    async def go_down(self) -> None:
        self.proxy.refuse()
        await anyio.sleep(0.02)  # lets clients in this process see their connections close

    async def come_back(self) -> None:
        await self.proxy.accept()

    def go_silent(self) -> None:
        self.proxy.silence()

    def _in_http(self, fault: Fault) -> wire.Fault:
        match fault:
            case "throttle":
                return wire.Fault(forward=False, reply=self.throttling(self.throttle_s))
            case "refuse":
                return wire.Fault(forward=False, reply=self.refusal())
            case "lose_request":
                return wire.DROP_REQUEST
            case "lose_reply":
                return wire.DROP_REPLY
            case "fail_after":
                # An error page may quote the request, credentials and all.
                page = f"<html>Bad Gateway: {' '.join(self.secrets())}</html>"
                return wire.Fault(forward=True, reply=Reply(502, page.encode()))
