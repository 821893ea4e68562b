"""Keeping live calls under a requests-a-minute and a tokens-a-minute limit."""

from __future__ import annotations

import functools
import threading
from collections import deque
from dataclasses import dataclass

_MINUTE = 60.0


@dataclass
class Booking:
    """When a call may start, and its tokens: an estimate at first, to be corrected when the reply says."""

    start: float
    tokens: int


class RateLimit:
    """Requests are spaced evenly, as providers also limit bursts. Tokens are counted over a sliding minute."""

    def __init__(self, rpm: float | None, tpm: float | None) -> None:
        self._gap = _MINUTE / rpm if rpm else 0.0
        self._tpm = tpm
        self._bookings: deque[Booking] = deque()
        self._next_start = float("-inf")
        self._lock = threading.Lock()

    def book(self, tokens: int, now: float) -> Booking:
        with self._lock:
            booking = Booking(max(now, self._next_start), tokens)
            if self._tpm is not None:
                held = sum(earlier.tokens for earlier in self._bookings)
                # A call larger than the whole limit goes once the minute is empty.
                while self._bookings and (
                    held + tokens > self._tpm or self._bookings[0].start + _MINUTE <= booking.start
                ):
                    oldest = self._bookings.popleft()
                    held -= oldest.tokens
                    booking.start = max(booking.start, oldest.start + _MINUTE)
                self._bookings.append(booking)
            self._next_start = booking.start + self._gap
            return booking


@functools.cache
def shared_limit(spec: str, base_url: str | None, rpm: float | None, tpm: float | None, workers: int) -> RateLimit:
    """One limit for every `Model` with these settings, since each test tends to build its own."""
    return RateLimit(rpm and rpm / workers, tpm and tpm / workers)
