"""One ticker for the previews of all runs, so that they share commits."""

from itertools import islice

import anyio

from postgate.gateway.reply import TurnReply
from postgate.store.signal import Signal

TICK_S = 0.025
# In each tick. Past these, previews get rarer, and leave the time to answers and intake.
MAX_CHECKS, MAX_FLUSHES = 500, 24


class Flusher:
    def __init__(self) -> None:
        self._waiting: dict[TurnReply, None] = {}  # in turn
        self._wanted = Signal()

    def add(self, reply: TurnReply) -> None:
        self._waiting[reply] = None
        self._wanted.set()

    def remove(self, reply: TurnReply) -> None:
        self._waiting.pop(reply, None)

    async def run(self) -> None:
        while True:
            while not self._waiting:
                await self._wanted.wait()
            await anyio.sleep(TICK_S)
            self._tick(anyio.current_time())

    def _tick(self, now: float) -> None:
        flushes = 0
        for reply in list(islice(self._waiting, MAX_CHECKS)):
            flushes += reply.flush_if_due(now)
            del self._waiting[reply]
            if reply.unflushed:
                self._waiting[reply] = None
            if flushes == MAX_FLUSHES:
                break
