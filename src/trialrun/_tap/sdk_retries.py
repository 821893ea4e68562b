"""When a request from the user's own SDK waits, when it is sent again, and when the SDK is kept from retrying."""

from __future__ import annotations

import functools
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from trialrun._core.errors import TrialrunError
from trialrun._tap.backoff import SpareAttempts, backoff_for
from trialrun._tap.exchange import Exchange
from trialrun._tap.relay import describe


async def sleep_async(seconds: float) -> None:
    import anyio

    await anyio.sleep(seconds)


@contextmanager
def waiting(exchange: Exchange) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        exchange.give_up(describe(error))
        exchange.release()
        raise


def is_test_call(exchange: Exchange) -> bool:
    """In production, a budget or a tracer must not change when or how often the user's SDK sends."""
    return exchange.journal is not None and bool(exchange.route.model)


def spare_attempts(exchange: Exchange, request: Any) -> SpareAttempts | None:
    """For an SDK that is retrying anyway, or a provider that trialrun itself has crowded with overlapping trials.

    Otherwise they could stand in for the user's own retry logic, and pass a test of it. Later retries of an SDK get
    none, or the two would multiply.
    """
    retry = request.headers.get("x-stainless-retry-count", "0")
    deserved = retry == "1" or (retry == "0" and backoff_for(str(request.url)).is_overlapped)
    return SpareAttempts() if deserved and is_test_call(exchange) else None


@contextmanager
def errors_final(request: Any) -> Iterator[None]:
    try:
        yield
    except TrialrunError as error:
        make_final(error, request)
        raise


def make_final(error: TrialrunError, request: Any) -> None:
    """Anthropic's SDK retries any exception but its own, and then renames it a connection error."""
    sdk = sys.modules.get("anthropic")
    if sdk is not None and "Anthropic" in request.headers.get("user-agent", ""):
        error.__class__ = _also(type(error), sdk.AnthropicError)  # type: ignore[arg-type]


@functools.cache
def _also(ours: type, theirs: type) -> Any:
    return ours if issubclass(ours, theirs) else type(ours.__name__, (ours, theirs), {"__module__": ours.__module__})
