"""Intercepting httpx and httpx2, the libraries under nearly every model SDK.

Clients ask `_transport_for_url` for a transport on each request, so wrapping its result also reaches clients that were
built earlier and those with a transport of their own. The method is private, so `patch` checks that it is still there.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from trialrun._core.errors import TrialrunError, UsageError
from trialrun._intercept.placeholder_keys import PLACEHOLDER_KEY
from trialrun._pipeline.attempt import Exchange
from trialrun._pipeline.observe import is_listening
from trialrun._protocols.payload import Payload
from trialrun._protocols.responses import Response
from trialrun._protocols.routes import Route, counts_tokens, might_be_model_call, plain_request, recognise
from trialrun._runtime.config import settings
from trialrun._tap.streams import ready_response
from trialrun._tap.stubs import will_be_stubbed

if TYPE_CHECKING:
    from trialrun._pipeline.retry import Forwarding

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

    def _open(self, request: Any, *, has_body: bool) -> tuple[Exchange | None, Any]:
        """The exchange, if the tap takes this request, and the response, if it need not be sent."""
        try:
            return self._consult_tap(request, _route(request) if has_body else None)
        except TrialrunError as error:
            make_final(error, request)
            raise

    def _consult_tap(self, request: Any, route: Route | None) -> tuple[Exchange | None, Any]:
        exchange = None if route is None else Exchange(route, url=str(request.url))
        stubbed = will_be_stubbed(self._httpx, self._transport, request)
        if exchange and stubbed:
            exchange.note_stub()
        response = exchange.begin() if exchange else None
        if response is None and not stubbed and _carries_stand_in(request):
            response = Response.of(Payload("json", {"error": {"message": _STAND_IN_REFUSAL}}), 401)
            if exchange:
                exchange.refuse(response)
        return exchange, response and ready_response(self._httpx, response)

    def _forwarding(self, request: Any) -> Forwarding:
        """Imported here, since a replay needs none of it."""
        from trialrun._pipeline.retry import Forwarding

        return Forwarding(self._httpx, self._transport, request)


class _SyncTap(_Tap):
    def handle_request(self, request: Any) -> Any:
        if has_body := self._wants_body(request):
            request.read()
        forwarding = None
        while True:
            exchange, response = self._open(request, has_body=has_body)
            if response is not None or exchange is None:
                return response or self._transport.handle_request(request)
            forwarding = forwarding or self._forwarding(request)
            if (response := forwarding.attempt(exchange)) is not None:
                return response


class _AsyncTap(_Tap):
    async def handle_async_request(self, request: Any) -> Any:
        if has_body := self._wants_body(request):
            await request.aread()
        forwarding = None
        while True:
            exchange, response = self._open(request, has_body=has_body)
            if response is not None or exchange is None:
                return response or await self._transport.handle_async_request(request)
            forwarding = forwarding or self._forwarding(request)
            if (response := await forwarding.aattempt(exchange)) is not None:
                return response


def make_final(error: TrialrunError, request: Any) -> None:
    """Anthropic's SDK retries any exception but its own, and then renames it a connection error."""
    sdk = sys.modules.get("anthropic")
    if sdk is not None and "Anthropic" in request.headers.get("user-agent", ""):
        error.__class__ = _also(type(error), sdk.AnthropicError)  # type: ignore[arg-type]


@functools.cache
def _also(ours: type, theirs: type) -> Any:
    return ours if issubclass(ours, theirs) else type(ours.__name__, (ours, theirs), {"__module__": ours.__module__})


def _carries_stand_in(request: Any) -> bool:
    return PLACEHOLDER_KEY.encode() in request.url.query or any(
        PLACEHOLDER_KEY in value for value in request.headers.values()
    )


def _is_listed(request: Any) -> bool:
    return counts_tokens(request.url.path) or any(url.search(str(request.url)) for url in settings().record_urls)


def _route(request: Any) -> Route | None:
    url, content_type = str(request.url), request.headers.get("content-type", "")
    route = recognise(url, request.content, content_type) if request.method == "POST" else None
    if route is None and _is_listed(request):
        return plain_request(request.method, url, request.content, content_type)
    return route
