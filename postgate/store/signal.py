"""A wake-up that is not lost if it comes early, and counts once however often it comes."""

import anyio


class Signal:
    def __init__(self) -> None:
        self._event = anyio.Event()

    def set(self) -> None:
        self._event.set()

    async def wait(self, timeout_s: float | None = None) -> None:
        if timeout_s is None:
            await self._event.wait()
        else:
            with anyio.move_on_after(timeout_s):
                await self._event.wait()
        if self._event.is_set():
            self._event = anyio.Event()
