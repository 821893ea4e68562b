"""Getting one request answered: through the tap, and if need be over the network, with retries."""

from __future__ import annotations

import atexit
import functools
import random
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from trialrun._core.awaiting import offload, pause
from trialrun._core.errors import NotMeasuredError
from trialrun._core.journal import latched
from trialrun._core.jsonish import to_json, to_utf8
from trialrun._core.usage import estimate_tokens
from trialrun._models.limits import RateLimit
from trialrun._models.providers import Access, Post, Provider
from trialrun._protocols.payload import Payload
from trialrun._protocols.responses import Response
from trialrun._tap.exchange import Exchange
from trialrun._tap.halts import is_hopeless
from trialrun._tap.prices import load_price_table_meanwhile
from trialrun._tap.relay import describe
from trialrun._tap.settings import settings
from trialrun._tap.transports import past_the_tap

if TYPE_CHECKING:
    import httpx2

_FIRST_BACKOFF = 0.5
_LONGEST_BACKOFF = 8.0
_CONNECT_TIMEOUT = 10.0
_client_lock = threading.Lock()
# Its own generator, so that a retry does not disturb a test's seeded `random`.
_jitter = random.Random()


@dataclass(frozen=True)
class Sender:
    provider: Provider
    access: Access
    timeout: float
    retries: int
    limit: RateLimit | None

    async def send(self, start: Callable[[], Exchange]) -> Exchange:
        """The last attempt's exchange, which holds a reply or an error."""
        for retries_made in range(self.retries + 1):
            exchange = start()
            response = exchange.begin() or await self._go_live(exchange)
            wait = self._wait_before_retry(exchange, response, retries_made)
            if wait is None:
                break
            await pause(wait)
        return exchange

    def _wait_before_retry(self, exchange: Exchange, response: Response | None, retries_made: int) -> float | None:
        fault, error = exchange.fault, exchange.error
        if fault is None or error is None or not error.transient or is_hopeless(fault) or retries_made == self.retries:
            return None
        if response is not None and response.headers.get("x-should-retry") == "false":
            return None
        if fault.retry_after is not None:
            return fault.retry_after * _jitter.uniform(1, 1.1)
        return min(_FIRST_BACKOFF * 2.0**retries_made, _LONGEST_BACKOFF) * _jitter.uniform(0.5, 1)

    async def _go_live(self, exchange: Exchange) -> Response | None:
        booking = None
        try:
            post = await offload(lambda: self.provider.address(self.access, exchange.route.body))
            if self.limit is not None:
                booking = self.limit.book(estimate_tokens(to_json(post.body)), time.monotonic())
                await pause(max(booking.start - time.monotonic(), 0))
            response = await offload(lambda: self._deliver(exchange, post))
        except NotMeasuredError as error:
            exchange.release()
            raise latched(error) from None
        except BaseException as error:
            exchange.give_up(describe(error))
            raise
        usage = exchange.call.usage
        if booking is not None and (usage.input_tokens or exchange.reply is None):
            booking.tokens = usage.input_tokens + usage.output_tokens
        return response

    def _deliver(self, exchange: Exchange, post: Post) -> Response | None:
        if (refusal := exchange.depart(post.url, post.headers.items())) is not None:
            return refusal
        response = _ask_embedded(exchange, post) if self.provider.name == "local" else self._post(exchange, post)
        if response is not None:
            exchange.finish(response)
        return response

    def _post(self, exchange: Exchange, post: Post) -> Response | None:
        import httpx2

        with _client_lock:
            client = _shared_client()
        if not self.provider.free:
            load_price_table_meanwhile()
        try:
            with past_the_tap():
                answer = client.post(
                    post.url,
                    content=to_utf8(to_json(post.body)),
                    headers={"content-type": "application/json", **post.headers},
                    timeout=httpx2.Timeout(self.timeout, connect=min(self.timeout, _CONNECT_TIMEOUT)),
                )
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            exchange.fail(describe(error))
            return None
        payload = Payload.parse(answer.content, answer.headers.get("content-type", ""))
        return Response(answer.status_code, dict(answer.headers), payload)


def _ask_embedded(exchange: Exchange, post: Post) -> Response:
    from trialrun._models.local import engine

    status, body = engine.chat(exchange.route.model, post.body, visible=settings().visible)
    return Response.of(Payload("json", body), status)


@functools.cache
def _shared_client() -> httpx2.Client:
    """One blocking client for sync and async calls alike: it is slow to build, and belongs to no event loop."""
    import httpx2

    client = httpx2.Client(limits=httpx2.Limits(max_connections=None, max_keepalive_connections=100))
    atexit.register(client.close)
    return client
