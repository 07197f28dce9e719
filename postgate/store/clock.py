"""The database's time, so that replicas agree however their own clocks are set."""

import time

TRUSTED_ROUND_TRIP_S = 0.25


class Clock:
    def __init__(self) -> None:
        self._offset: float | None = None

    def now(self) -> float:
        assert self._offset is not None, "the database has not been asked yet"
        return time.monotonic() + self._offset

    def observe(self, database_time: float, asked_at: float) -> None:
        """Take a reading made at the end of a statement. A slow reply says little about now."""
        answered_at = time.monotonic()
        if self._offset is None or answered_at - asked_at < TRUSTED_ROUND_TRIP_S:
            self._offset = database_time - answered_at
