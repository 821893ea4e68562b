"""Getting one request answered: through the tap, and if need be over the network, with retries."""

from __future__ import annotations

import atexit
import functools
import itertools
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from trialrun._core.errors import NotMeasuredError
from trialrun._core.jsonish import to_json, to_utf8
from trialrun._core.usage import estimate_tokens
from trialrun._intercept.httpx import past_the_tap
from trialrun._models.limits import RateLimit
from trialrun._models.providers import Access, Post, Provider
from trialrun._pipeline.attempt import Exchange
from trialrun._pipeline.breaker import is_hopeless
from trialrun._pipeline.faults import describe, fault_of
from trialrun._pipeline.prices import load_price_table_meanwhile
from trialrun._protocols.payload import Payload
from trialrun._protocols.responses import Fault, Response
from trialrun._runtime.awaiting import offload, pause
from trialrun._runtime.config import settings
from trialrun._runtime.journal import record_error
from trialrun._tap.stubs import was_connected

if TYPE_CHECKING:
    import httpx2

_DEFAULT_RETRIES = 4
_CONNECT_TIMEOUT = 10.0
_client_lock = threading.Lock()


@dataclass(frozen=True)
class Sender:
    provider: Provider
    access: Access
    timeout: float
    retries: int | None
    limit: RateLimit | None

    async def send(self, start: Callable[[], Exchange]) -> Exchange:
        """The last attempt's exchange, which holds a reply or an error."""
        retries_made, spare = 0, None
        while True:
            exchange = start()
            response = exchange.begin() or await self._go_live(exchange)
            if (fault := exchange.fault) is None or not _is_worth_retrying(exchange, fault, response):
                return exchange
            from trialrun._pipeline.throttle import SpareAttempts, wait_after

            spare = spare or SpareAttempts(after_errors=0)
            if self.retries is None and exchange.spare_wait(spare) is not None:
                continue
            if retries_made == (_DEFAULT_RETRIES if self.retries is None else self.retries):
                return exchange
            if not exchange.paused_provider:
                await pause(wait_after(fault, retries_made))
            retries_made += 1

    async def _go_live(self, exchange: Exchange) -> Response | None:
        from trialrun._pipeline.throttle import backoff_for

        booking = None
        try:
            post = await offload(lambda: self.provider.address(self.access, exchange.route.body))
            if self.limit is not None:
                booking = self.limit.book(estimate_tokens(to_json(post.body)), time.monotonic())
                await pause(max(booking.start - time.monotonic(), 0))
            for seconds in itertools.chain(backoff_for(post.url).waits(), exchange.waits_for_budget(post.url)):
                await pause(seconds)
            response = await offload(lambda: self._deliver(exchange, post))
        except NotMeasuredError as error:
            exchange.release()
            raise record_error(error) from None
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
        if self.provider.name != "local":
            return self._post(exchange, post)
        response = _ask_embedded(exchange, post)
        exchange.finish(response)
        return response

    def _post(self, exchange: Exchange, post: Post) -> Response | None:
        import httpx2

        from trialrun._tap.reply_size import ReplyTooLarge, limited

        with _client_lock:
            client = _shared_client()
        if not self.provider.free:
            load_price_table_meanwhile()
        deadline = time.monotonic() + self.timeout
        sending = client.stream(
            "POST",
            post.url,
            content=to_utf8(to_json(post.body)),
            headers={"content-type": "application/json", **post.headers},
            timeout=httpx2.Timeout(self.timeout, connect=min(self.timeout, _CONNECT_TIMEOUT)),
        )
        chunks = []
        try:
            with past_the_tap(), sending as answer:
                for chunk in limited(answer):
                    # httpx2 times each read, and a stuck gateway may send blank lines for ever.
                    if time.monotonic() > deadline:
                        raise httpx2.ReadTimeout(f"the reply was not whole after {self.timeout:g} s")
                    chunks.append(chunk)
        except ReplyTooLarge as excess:
            exchange.fail(Fault(answer.status_code, str(excess), too_large=True))
            return None
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            exchange.fail(fault_of(error))
            return None
        payload = Payload.parse(b"".join(chunks), answer.headers.get("content-type", ""))
        response = Response(answer.status_code, dict(answer.headers), payload)
        exchange.finish(response, connected=was_connected(answer))
        return response


def _is_worth_retrying(exchange: Exchange, fault: Fault, response: Response | None) -> bool:
    """As the OpenAI and Anthropic SDKs decide: the provider's word comes first, and a 409 is a lock that timed out."""
    advice = response.headers.get("x-should-retry") if response is not None else None
    if exchange.error is None or is_hopeless(fault) or advice == "false":
        return False
    return advice == "true" or exchange.error.transient or fault.status == 409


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
