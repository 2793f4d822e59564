"""Measures event loop lag. A timeout that expires while this process is not running is not the server's failure."""

import asyncio
import time

SAMPLE_INTERVAL_SECONDS = 0.25
TOLERANCE_SECONDS = 0.1


class EventLoopLagMonitor:
    """Accumulates the time for which the event loop was blocked, swapped out or stopped."""

    def __init__(self) -> None:
        self._lag_seconds = 0.0
        self._schedule_sample()

    def stop(self) -> float:
        """Stop sampling and return the total lag in seconds."""
        self._timer.cancel()
        return self._lag_seconds + self._measure_lag()

    def _schedule_sample(self) -> None:
        self._due_at = time.monotonic() + SAMPLE_INTERVAL_SECONDS
        self._timer = asyncio.get_running_loop().call_later(SAMPLE_INTERVAL_SECONDS, self._record_sample)

    def _record_sample(self) -> None:
        self._lag_seconds += self._measure_lag()
        self._schedule_sample()

    def _measure_lag(self) -> float:
        return max(0, time.monotonic() - self._due_at - TOLERANCE_SECONDS)
