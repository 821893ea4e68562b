"""Sending a request of the user's own SDK on to its provider: when it waits, and when it is sent again."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from time import sleep
from typing import Any

from trialrun._core.errors import TrialrunError
from trialrun._intercept.httpx import make_final, past_the_tap
from trialrun._pipeline.attempt import Exchange
from trialrun._pipeline.faults import describe, fault_of
from trialrun._pipeline.tee import Relay
from trialrun._pipeline.throttle import SpareAttempts, backoff_for
from trialrun._tap.streams import ready_response, stream_types
from trialrun._tap.stubs import was_stubbed


class Forwarding:
    """Each attempt has an exchange of its own, and returns the response, or None when another is due."""

    def __init__(self, httpx: Any, transport: Any, request: Any) -> None:
        self._httpx = httpx
        self._streams = stream_types(httpx)
        self._transport = transport
        self._request = request
        self._url = str(request.url)
        self._spare = SpareAttempts()

    def attempt(self, exchange: Exchange) -> Any:
        with self._held(exchange) as waits:
            for seconds in waits:
                sleep(seconds)
        if (refusal := self._depart(exchange)) is not None:
            return refusal
        with _sending(exchange):
            upstream = self._transport.handle_request(self._request)
        relay = self._relay(exchange, upstream)
        if not relay.is_fault:
            return relay.downstream(self._httpx, self._streams.sync(relay))
        # SDKs close an error response unread when they mean to retry it.
        chunks = list(relay.pass_on())
        if (wait := self._spare_wait(exchange)) is None:
            return relay.downstream(self._httpx, self._streams.ready(chunks))
        sleep(wait)
        return None

    async def aattempt(self, exchange: Exchange) -> Any:
        with self._held(exchange) as waits:
            for seconds in waits:
                await _asleep(seconds)
        if (refusal := self._depart(exchange)) is not None:
            return refusal
        with _sending(exchange):
            upstream = await self._transport.handle_async_request(self._request)
        relay = self._relay(exchange, upstream)
        if not relay.is_fault:
            return relay.downstream(self._httpx, self._streams.async_(relay))
        chunks = [chunk async for chunk in relay.apass_on()]
        if (wait := self._spare_wait(exchange)) is None:
            return relay.downstream(self._httpx, self._streams.ready(chunks))
        await _asleep(wait)
        return None

    @contextmanager
    def _held(self, exchange: Exchange) -> Iterator[Iterable[float]]:
        try:
            waits = itertools.chain(backoff_for(self._url).waits(), exchange.waits_for_budget(self._url))
            yield waits if _is_test_call(exchange) else ()
        except BaseException as error:
            exchange.give_up(describe(error))
            exchange.release()
            raise

    def _depart(self, exchange: Exchange) -> Any:
        """The provider's earlier refusal, if that still stands."""
        try:
            refusal = exchange.depart(self._url, self._request.headers.items())
        except TrialrunError as error:
            make_final(error, self._request)
            raise
        return refusal and ready_response(self._httpx, refusal)

    def _relay(self, exchange: Exchange, upstream: Any) -> Relay:
        if was_stubbed(self._httpx, self._transport, upstream):
            exchange.note_stub()
        return Relay(exchange, upstream, self._request)

    def _spare_wait(self, exchange: Exchange) -> float | None:
        """Only for an SDK that is retrying anyway, or at a provider that trialrun's overlapping trials have crowded.

        Other spare attempts could stand in for the user's own retry logic, and pass a test of it. An SDK's later
        retries get none, or the two would multiply.
        """
        retry = self._request.headers.get("x-stainless-retry-count", "0")
        is_due = retry == "1" or (retry == "0" and backoff_for(self._url).is_overlapped)
        return exchange.spare_wait(self._spare) if is_due and _is_test_call(exchange) else None


def _is_test_call(exchange: Exchange) -> bool:
    """In production, a budget or a tracer must not change when or how often the user's SDK sends."""
    return exchange.journal is not None and bool(exchange.route.model) and not exchange.is_stubbed


@contextmanager
def _sending(exchange: Exchange) -> Iterator[None]:
    try:
        with past_the_tap():
            yield
    except BaseException as error:
        exchange.fail(fault_of(error))
        raise


async def _asleep(seconds: float) -> None:
    import anyio

    await anyio.sleep(seconds)
