"""A wake-up that is not lost if it comes early, and counts once however often it comes."""

import asyncio


class Signal:
    """Waiting for one that is set does not yield."""

    def __init__(self) -> None:
        self._event = asyncio.Event()
        self.set = self._event.set

    async def wait(self, timeout_s: float | None = None) -> None:
        # A timer that sets the event costs a tenth of one that cancels the wait.
        loop = asyncio.get_running_loop()
        timer = None if timeout_s is None else loop.call_later(timeout_s, self.set)
        try:
            await self._event.wait()
        finally:
            if timer:
                timer.cancel()
        self._event.clear()
