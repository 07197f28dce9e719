"""The conformance kit's faults, for platforms that speak their own protocol over TCP."""

import asyncio
import random
from abc import abstractmethod
from contextlib import suppress

from postgate.testing.conformance import Harness


class Link:
    """One connection through a Relay."""

    def __init__(self, client, server):
        self.client, self.server = client, server
        self.silent = False
        self.last_words = None  # said in place of the server's next reply, before hanging up

    def cut(self):
        self.client.close()
        self.server.close()


class Relay:
    def __init__(self, upstream, harness):
        self._upstream, self._harness = upstream, harness
        self.port = 0
        self.links = set()
        self._serving = set()

    async def accept(self):
        self._listener = await asyncio.start_server(self._admit, "127.0.0.1", self.port)
        self.port = self._listener.sockets[0].getsockname()[1]

    def refuse(self):
        self._listener.close()
        for link in self.links:
            link.cut()

    async def aclose(self):
        self.refuse()
        await asyncio.gather(*self._serving)

    def _admit(self, from_client, client):
        task = asyncio.create_task(self._serve(from_client, client))
        self._serving.add(task)
        task.add_done_callback(self._serving.remove)

    async def _serve(self, from_client, client):
        from_server, server = await asyncio.open_connection("127.0.0.1", self._upstream)
        link = Link(client, server)
        self.links.add(link)
        if not self._listener.is_serving():
            link.cut()
        await asyncio.gather(
            self._pump(from_client, link, self._to_server),
            self._pump(from_server, link, self._to_client),
        )
        self.links.remove(link)

    async def _pump(self, reader, link, forward):
        with suppress(OSError):
            while data := await reader.read(1 << 20):
                if not link.silent and not link.client.is_closing():
                    forward(link, data)
        link.cut()

    def _to_client(self, link, data):
        if link.last_words is None:
            link.client.write(self._harness.readdressed(data))
        else:
            link.client.write(link.last_words)
            link.cut()

    def _to_server(self, link, data):
        match self._harness.fault_for(data):
            case "lose_request":
                return link.cut()
            case "refuse":
                reply, data = self._harness.refusal(data)
                link.client.write(reply)
            case "lose_reply":
                link.last_words = b""
            case "fail_after":
                link.last_words = self._harness.breakdown()
        return link.server.write(data)


class TcpHarness(Harness):
    """Point the adapter at the ports that `relay` returns."""

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self._relays, self._next, self._chances = [], [], {}
        self._random = random.Random(self.seed)

    @abstractmethod
    def is_write(self, data):
        """Whether these bytes make a message show."""

    @abstractmethod
    def refusal(self, data):
        """The reply that refuses this write, and what remains of it for the server."""

    @abstractmethod
    def breakdown(self):
        """What a failing server says last."""

    def readdressed(self, data):
        """The server's bytes, with any address of its own turned into a relay's."""
        return data

    async def relay(self, port):
        relay = Relay(port, self)
        await relay.accept()
        self.stack.push_async_callback(relay.aclose)
        self._relays.append(relay)
        return relay.port

    def fault_for(self, data):
        if not self.is_write(data):
            return None
        if self._next:
            return self._next.pop(0)
        drawn = (fault for fault, chance in self._chances.items() if self._random.random() < chance)
        return next(drawn, None)

    def fail_next(self, fault):
        self._next.append(fault)

    def fail_randomly(self, chances):
        self._chances = chances

    def heal(self):
        self._next, self._chances = [], {}

    async def go_down(self):
        for relay in self._relays:
            relay.refuse()
        await asyncio.sleep(0.05)  # lets clients in this process see their connections close

    async def come_back(self):
        for relay in self._relays:
            await relay.accept()

    def go_silent(self):
        for relay in self._relays:
            for link in relay.links:
                link.silent = True
