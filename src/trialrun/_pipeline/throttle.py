"""One back-off for each provider, so that a 429 holds every call in the process and not only the one that got it.

Calls wait for the clock and never for each other, so threads and tasks share it without blocking an event loop.
"""

from __future__ import annotations

import functools
import random
import threading
from collections.abc import Iterator
from time import monotonic
from urllib.parse import urlsplit

from trialrun._pipeline.breaker import LONGEST_WAIT
from trialrun._protocols.responses import Fault
from trialrun._runtime.config import settings

_FIRST_WAIT = 0.5
_LONGEST_GUESS = 8.0
# A limit by the minute has lifted twice over by then.
_LONGEST_STALL = 2 * LONGEST_WAIT
# Refusals that outnumber the accepted calls by this many are a real limit, and no run of bad luck.
_CROWD = 8
_SMALLEST_GAP = 0.002
# Its own generator, so that a retry does not disturb a test's seeded `random`.
_jitter = random.Random()


def wait_after(fault: Fault, earlier_failures: int) -> float:
    """In seconds: what the provider asked for, or else a guess that doubles."""
    if fault.retry_after is not None:
        return fault.retry_after * _jitter.uniform(1, 1.1)
    return min(_FIRST_WAIT * 2.0 ** min(earlier_failures, 10), _LONGEST_GUESS) * _jitter.uniform(0.5, 1)


class Backoff:
    """A round is the calls that leave between two pauses. Once most are refused, they leave spaced apart."""

    def __init__(self) -> None:
        # A call has used up its spare attempts, and none has been answered since.
        self.seems_down = False
        # Calls of two trials have been in flight at once.
        self.is_overlapped = False
        self._in_flight: dict[object, object] = {}
        self._opens = float("-inf")
        self._gap = self._pause = self._stalled = 0.0
        self._sent = self._refused = self._excess = self._unanswered_rounds = 0
        self._lock = threading.Lock()

    def waits(self) -> Iterator[float]:
        """Sleep for each of these seconds, then send."""
        slept_until = None
        while True:
            with self._lock:
                now = monotonic()
                # A test may have frozen the clock, so a wait that was slept counts as over.
                if self._opens <= now or self._opens == slept_until:
                    self._admit(now)
                    return
                slept_until = self._opens
            yield slept_until - now

    def note_departure(self, call: object, trial: object) -> None:
        with self._lock:
            self.is_overlapped = self.is_overlapped or any(other is not trial for other in self._in_flight.values())
            self._in_flight[call] = trial

    def note_return(self, call: object) -> None:
        with self._lock:
            self._in_flight.pop(call, None)

    def note_answer(self) -> None:
        with self._lock:
            self.seems_down, self._stalled, self._unanswered_rounds = False, 0.0, 0
            self._gap = self._gap * 0.9 if self._gap > _SMALLEST_GAP else 0.0

    def note_refusal(self, fault: Fault) -> bool:
        """Pause all calls. False, and no pause, once pausing has long brought no answer."""
        with self._lock:
            now = monotonic()
            self._refused += 1
            if self._refused == 1:
                if self._stalled >= _LONGEST_STALL:
                    self._opens, self._gap, self._refused = now, 0.0, 0
                    return False
                self._pause = wait_after(fault, self._unanswered_rounds)
                self._unanswered_rounds += 1
                self._stalled += max(self._pause, self._gap)
            # The other refusals of a round are the same news, unless they name a later time.
            self._opens = max(self._opens, now + (self._pause if self._refused == 1 else fault.retry_after or 0))
            return True

    def _admit(self, now: float) -> None:
        if self._refused:
            accepted = self._sent - self._refused
            self._excess = max(self._excess + self._refused - accepted, 0)
            gap = self._gap * 1.25
            if self._excess >= _CROWD:
                gap, self._excess = max(gap, self._pause / max(accepted, 1)), 0
            self._gap = min(gap, _LONGEST_GUESS)
            self._sent = self._refused = 0
        self._sent += 1
        self._opens = now + self._gap


class SpareAttempts:
    """The attempts that one call gets besides those that its client would make.

    Among hundreds of calls to a provider that fails one in four, some call is all but sure to fail thrice running.
    """

    def __init__(self, *, after_refusals: int = 10, after_errors: int = 4) -> None:
        self._refusals_left = after_refusals
        self._errors_allowed = after_errors
        self._errors = 0

    def take(self, backoff: Backoff, fault: Fault) -> float | None:
        """The seconds to wait, besides the shared pause, before one more attempt. None if there is to be none."""
        is_refusal = fault.status == 429
        if backoff.seems_down or not (is_refusal or self._errors_allowed):
            return None
        if is_refusal and self._refusals_left:
            self._refusals_left -= 1
            return 0.0
        if not is_refusal and self._errors < self._errors_allowed:
            self._errors += 1
            return wait_after(fault, self._errors - 1)
        backoff.seems_down = True
        return None


_creating = threading.Lock()


def backoff_for(url: str) -> Backoff:
    with _creating:
        return _backoff(settings().run_id, urlsplit(url).netloc)


@functools.lru_cache(maxsize=256)
def _backoff(run: str, host: str) -> Backoff:
    return Backoff()
