"""The throttle stage: a live call waits for its rate limit, and for its provider's back-off.

A 429 holds every call in the process and not only the one that got it. Calls wait for the clock and never for each
other, so threads and tasks share a back-off without blocking an event loop.
"""

from __future__ import annotations

import functools
import random
import threading
from collections.abc import Iterator

from trialrun._core.jsonish import to_json
from trialrun._core.usage import estimate_tokens
from trialrun._pipeline.attempt import Attempt, Proceed
from trialrun._pipeline.breaker import is_hopeless, trip
from trialrun._pipeline.faults import LONGEST_WAIT
from trialrun._pipeline.rate_limit import RateLimit
from trialrun._protocols.responses import Fault
from trialrun._runtime.awaiting import pause
from trialrun._runtime.clock import monotonic

_FIRST_WAIT = 0.5
_LONGEST_GUESS = 8.0
# A limit by the minute has lifted twice over by then.
_LONGEST_STALL = 2 * LONGEST_WAIT
# Refusals that outnumber the accepted calls by this many are a real limit, and no run of bad luck.
_CROWD = 8
_SMALLEST_GAP = 0.002
# Its own generator, so that a retry does not disturb a test's seeded `random`.
_jitter = random.Random()


async def throttle(attempt: Attempt, proceed: Proceed) -> Attempt:
    backoff = backoff_for(attempt)
    try:
        if attempt.request.rate_limit is not None:
            await pause(_book(attempt, attempt.request.rate_limit))
        for seconds in backoff.waits() if attempt.may_be_held else ():
            await pause(seconds)
    except BaseException as error:
        attempt.give_up(error)
        raise
    if attempt.context.journal is not None and not attempt.is_stubbed:
        backoff.note_departure(attempt, attempt.context.journal)
    attempt.on_end(lambda: _learn(attempt, backoff))
    return await proceed(attempt)


def _book(attempt: Attempt, limit: RateLimit) -> float:
    """The seconds until the call may start."""
    booking = limit.book(estimate_tokens(to_json(attempt.route.body)), monotonic())

    def correct() -> None:
        usage = attempt.call.usage
        if usage.input_tokens or attempt.reply is None:
            booking.tokens = usage.input_tokens + usage.output_tokens

    attempt.on_end(correct)
    return max(booking.start - monotonic(), 0)


def _learn(attempt: Attempt, backoff: Backoff) -> None:
    backoff.note_return(attempt)
    if not attempt.is_connected:
        return
    if (fault := attempt.fault) is None:
        backoff.note_answer()
    elif fault.status == 429 and not is_hopeless(fault) and not backoff.note_refusal(fault):
        trip(attempt)


def wait_after(fault: Fault, earlier_failures: int) -> float:
    """In seconds: what the provider asked for, or else a guess that doubles."""
    if fault.retry_after is not None:
        return fault.retry_after * _jitter.uniform(1, 1.1)
    return min(_FIRST_WAIT * 2.0 ** min(earlier_failures, 10), _LONGEST_GUESS) * _jitter.uniform(0.5, 1)


class Backoff:
    """A round is the calls that leave between two pauses. Once most are refused, they leave spaced apart."""

    def __init__(self) -> None:
        # A call has used up its extra retries, and none has been answered since.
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
                # A test may have patched sleeping away, so a wait that was slept counts as over.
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
            # Calls that left together are refused together. Only the first refusal sets the pause, unless another
            # names a later time.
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


_creating = threading.Lock()


def backoff_for(attempt: Attempt) -> Backoff:
    with _creating:
        return _backoff(attempt.context.config.run_id, attempt.host)


@functools.lru_cache(maxsize=256)
def _backoff(run: str, host: str) -> Backoff:
    return Backoff()
