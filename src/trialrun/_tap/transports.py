"""Intercepting httpx and httpx2, the libraries under nearly every model SDK.

Clients ask `_transport_for_url` for a transport on each request, so wrapping its result also reaches clients that were
built earlier and those with a transport of their own. The method is private, so `patch` checks that it is still there.
"""

from __future__ import annotations

import functools
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from trialrun._core.errors import UsageError
from trialrun._protocols.payload import Payload
from trialrun._protocols.responses import Response
from trialrun._protocols.routes import Route, counts_tokens, might_be_model_call, plain_request, recognise
from trialrun._tap.backoff import backoff_for
from trialrun._tap.exchange import Exchange, is_listening
from trialrun._tap.relay import Relay, describe, stream_types
from trialrun._tap.sdk_retries import errors_final, is_test_call, make_final, sleep_async, spare_attempts, waiting
from trialrun._tap.settings import settings
from trialrun._tap.stand_in_keys import STAND_IN
from trialrun._tap.stubs import was_stubbed, will_be_stubbed

# These run the user's own app in this process. Replaying its answer would skip the code under test.
_APP_TRANSPORTS = ("ASGITransport", "WSGITransport", "_TestClientTransport")
_STAND_IN_REFUSAL = (
    "trialrun did not send this request, because its API key is the stand-in that replay mode and mock_llm put in "
    "place of a missing one. Mark the test `llm` or use `with cassette(name):` to have it replayed, add its address "
    "to llm_record_urls if it is no model call, or set a real key."
)

_past_the_tap: ContextVar[bool] = ContextVar("trialrun.past_the_tap", default=False)


@contextmanager
def past_the_tap() -> Iterator[None]:
    """Sending a request that has been through the tap, by way of transports that may use other clients inside."""
    token = _past_the_tap.set(True)
    try:
        yield
    finally:
        _past_the_tap.reset(token)


def is_past_the_tap() -> bool:
    return _past_the_tap.get()


def patch(httpx: Any) -> None:
    for client, tap in ((httpx.Client, _SyncTap), (httpx.AsyncClient, _AsyncTap)):
        original = getattr(client, "_transport_for_url", None)
        if original is None:
            raise UsageError(
                f"trialrun cannot intercept {httpx.__name__} {httpx.__version__}, so model calls would go unseen. "
                f"Upgrade trialrun, or install an earlier {httpx.__name__}."
            )
        if not hasattr(original, "_trialrun"):
            client._transport_for_url = _wrapping(original, tap, httpx)


def _wrapping(original: Callable[..., Any], tap: type[_Tap], httpx: Any) -> Callable[..., Any]:
    @functools.wraps(original)
    def transport_for_url(client: Any, url: Any) -> Any:
        transport = original(client, url)
        runs_app = any(base.__name__ in _APP_TRANSPORTS for base in type(transport).__mro__)
        return transport if runs_app or is_past_the_tap() else tap(transport, httpx)

    transport_for_url._trialrun = True  # type: ignore[attr-defined]
    return transport_for_url


class _Tap:
    def __init__(self, transport: Any, httpx: Any) -> None:
        self._transport = transport
        self._httpx = httpx

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def _wants_body(self, request: Any) -> bool:
        return is_listening() and (might_be_model_call(request.method, request.url.path) or _is_listed(request))

    def _open(self, request: Any, *, has_body: bool) -> tuple[Exchange | None, Any, Iterable[float]]:
        """The exchange, if the tap takes this request; the response, if it need not be sent; and else the waits."""
        with errors_final(request):
            route = _route(request) if has_body else None
            exchange = None if route is None else Exchange(route, url=str(request.url))
            stubbed = will_be_stubbed(self._httpx, self._transport, request)
            if exchange and stubbed:
                exchange.note_stub()
            response = exchange.begin() if exchange else None
        if response is None and not stubbed and _carries_stand_in(request):
            response = Response.of(Payload("json", {"error": {"message": _STAND_IN_REFUSAL}}), 401)
            if exchange:
                exchange.refuse(response)
        is_held = response is None and exchange is not None and not stubbed and is_test_call(exchange)
        return exchange, response and self._build(response), backoff_for(str(request.url)).waits() if is_held else ()

    def _depart(self, exchange: Exchange, request: Any) -> Any:
        """The provider's earlier refusal, if that still stands."""
        with errors_final(request):
            refusal = exchange.depart(str(request.url), request.headers.items())
        return refusal and self._build(refusal)

    def _relay(self, exchange: Exchange, upstream: Any, request: Any) -> Relay:
        if was_stubbed(self._httpx, self._transport, upstream):
            exchange.note_stub()
        return Relay(exchange, upstream, request, make_final)

    def _build(self, response: Response) -> Any:
        stream = stream_types(self._httpx).ready(response.payload.chunks())
        return self._httpx.Response(response.status, headers=response.headers, stream=stream)

    @contextmanager
    def _sending(self, exchange: Exchange) -> Iterator[None]:
        try:
            with past_the_tap():
                yield
        except BaseException as error:
            exchange.fail(describe(error))
            raise


class _SyncTap(_Tap):
    def handle_request(self, request: Any) -> Any:
        if has_body := self._wants_body(request):
            request.read()
        spare = None
        while True:
            exchange, response, waits = self._open(request, has_body=has_body)
            if response is not None or exchange is None:
                return response or self._transport.handle_request(request)
            with waiting(exchange):
                for seconds in waits:
                    time.sleep(seconds)
            if (refusal := self._depart(exchange, request)) is not None:
                return refusal
            with self._sending(exchange):
                upstream = self._transport.handle_request(request)
            relay = self._relay(exchange, upstream, request)
            if not relay.is_fault:
                return relay.downstream(self._httpx, stream_types(self._httpx).sync(relay))
            # SDKs close an error response unread when they mean to retry it.
            chunks = list(relay.pass_on())
            spare = spare or spare_attempts(exchange, request)
            if spare is None or (wait := exchange.spare_wait(spare)) is None:
                return relay.downstream(self._httpx, stream_types(self._httpx).ready(chunks))
            time.sleep(wait)


class _AsyncTap(_Tap):
    async def handle_async_request(self, request: Any) -> Any:
        if has_body := self._wants_body(request):
            await request.aread()
        spare = None
        while True:
            exchange, response, waits = self._open(request, has_body=has_body)
            if response is not None or exchange is None:
                return response or await self._transport.handle_async_request(request)
            with waiting(exchange):
                for seconds in waits:
                    await sleep_async(seconds)
            if (refusal := self._depart(exchange, request)) is not None:
                return refusal
            with self._sending(exchange):
                upstream = await self._transport.handle_async_request(request)
            relay = self._relay(exchange, upstream, request)
            if not relay.is_fault:
                return relay.downstream(self._httpx, stream_types(self._httpx).async_(relay))
            chunks = [chunk async for chunk in relay.apass_on()]
            spare = spare or spare_attempts(exchange, request)
            if spare is None or (wait := exchange.spare_wait(spare)) is None:
                return relay.downstream(self._httpx, stream_types(self._httpx).ready(chunks))
            await sleep_async(wait)


def _carries_stand_in(request: Any) -> bool:
    return STAND_IN.encode() in request.url.query or any(STAND_IN in value for value in request.headers.values())


def _is_listed(request: Any) -> bool:
    return counts_tokens(request.url.path) or any(url.search(str(request.url)) for url in settings().record_urls)


def _route(request: Any) -> Route | None:
    url, content_type = str(request.url), request.headers.get("content-type", "")
    route = recognise(url, request.content, content_type) if request.method == "POST" else None
    if route is None and _is_listed(request):
        return plain_request(request.method, url, request.content, content_type)
    return route
