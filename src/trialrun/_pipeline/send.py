"""The send stage, which is the last: the front door sends the request."""

from __future__ import annotations

import threading
import time

from trialrun._core.errors import NotMeasuredError
from trialrun._pipeline.attempt import Attempt, Proceed
from trialrun._pipeline.faults import fault_of
from trialrun._pipeline.prices import prepare_price
from trialrun._pipeline.tee import Tee, end_with_fault
from trialrun._pipeline.wire import NetworkError
from trialrun._runtime.awaiting import offload, run_blocking


async def send(attempt: Attempt, proceed: Proceed) -> Attempt:
    if not attempt.upstream.is_blocking:
        return await _exchange(attempt)
    # Whoever takes this first ends the attempt: the thread, or a caller that is cancelled before the thread starts.
    turn = threading.Lock()

    def exchange_in_thread() -> None:
        if turn.acquire(blocking=False):
            try:
                run_blocking(_exchange(attempt))
            except BaseException as error:
                if not (attempt.has_ended or isinstance(error, NotMeasuredError)):
                    attempt.give_up(error)
                attempt.end(f"it raised {type(error).__name__}", is_call=False)
                raise

    try:
        await offload(exchange_in_thread)
    except BaseException as error:
        if not attempt.has_ended:
            attempt.give_up(error)
            # The thread goes on, so that a reply which is paid for is recorded.
            attempt.is_detached = not turn.acquire(blocking=False)
        raise
    return attempt


async def _exchange(attempt: Attempt) -> Attempt:
    started = time.perf_counter()
    try:
        if attempt.request.is_own:
            prepare_price(attempt)
        response = await attempt.upstream.send()
    except NetworkError as error:
        return end_with_fault(attempt, error.fault, started)
    except BaseException as error:
        # Otherwise it is a local model that cannot be loaded, say, and no request was made.
        if not (isinstance(error, NotMeasuredError) and attempt.request.is_own):
            end_with_fault(attempt, fault_of(error), started)
        raise
    attempt.is_stubbed = attempt.is_stubbed or response.is_stubbed
    attempt.stream = tee = Tee(attempt, response, started)
    # SDKs close an error response unread when they mean to retry it.
    if attempt.request.is_own or response.status >= 300:
        await tee.read_ahead()
    else:
        tee.end_with_the_trial()
    return attempt
