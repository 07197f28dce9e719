"""SIGTERM and SIGINT, from a process's first moments on."""

import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from types import FrameType
from typing import NoReturn


class Signals:
    """Plain handlers, not the event loop's: a second signal must work while the loop is blocked.

    Until `on_first` is set there is nothing to wind down, and a signal ends the process.
    """

    def __init__(self) -> None:
        self.on_first: Callable[[str], object] | None = None
        self._received = False
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, self._handle)

    def _handle(self, number: int, frame: FrameType | None) -> None:
        if self._received:
            os._exit(128 + number)
        if self.on_first is None:
            os._exit(0)
        self._received = True
        self.on_first(signal.Signals(number).name)


def exit_now(code: int) -> NoReturn:
    """Exit without waiting for threads, one of which an agent may have blocked for good."""
    with suppress(OSError):
        sys.stdout.flush()
    os._exit(code)
