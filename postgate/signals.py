"""SIGTERM and SIGINT, from a process's first moments on."""

import os
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from types import FrameType
from typing import NoReturn

# Wrappers such as `timeout` signal both their child and its group. That is one signal, not two.
ECHO_S = 0.05


class Signals:
    """Plain handlers, not the event loop's: a second signal must work while the loop is blocked.

    Until `on_first` is set there is nothing to wind down, and a signal ends the process.
    """

    def __init__(self) -> None:
        self.on_first: Callable[[str], object] | None = None
        self._first_at: float | None = None
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, self._handle)

    def _handle(self, number: int, frame: FrameType | None) -> None:
        if self.on_first is None:
            os._exit(0)
        if self._first_at is None:
            self._first_at = time.monotonic()
            self.on_first(signal.Signals(number).name)
        elif time.monotonic() - self._first_at > ECHO_S:
            os._exit(128 + number)


def exit_now(code: int) -> NoReturn:
    """Exit without waiting for threads, one of which an agent may have blocked for good."""
    with suppress(OSError):
        sys.stdout.flush()
    os._exit(code)
