"""The database's time, so that replicas agree however their own clocks are set."""

import time


class Clock:
    def __init__(self) -> None:
        self._offset: float | None = None

    def now(self) -> float:
        assert self._offset is not None, "the database has not been asked yet"
        return time.monotonic() + self._offset

    def observe(self, database_time: float, asked_at: float) -> None:
        """Move only as far as the reading proves. It was made between the question and now.

        A slow reply proves little, and so cannot set the clock back and cut a later wait short.
        """
        earliest, latest = database_time - time.monotonic(), database_time - asked_at
        known = earliest if self._offset is None else self._offset
        self._offset = min(max(known, earliest), latest)
