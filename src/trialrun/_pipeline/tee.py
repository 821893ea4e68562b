"""Passing a live response to its caller as it arrives, while keeping a decoded copy for the exchange."""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from typing import Any

from trialrun._core.errors import TrialrunError
from trialrun._intercept.httpx import make_final
from trialrun._pipeline.attempt import Exchange
from trialrun._pipeline.faults import fault_of
from trialrun._protocols.payload import Payload
from trialrun._protocols.responses import Fault, Response, read_response
from trialrun._tap.reply_size import ReplyTooLarge, alimited, limited
from trialrun._tap.stubs import was_connected

# The body is passed on decoded, so these no longer describe it.
_ENCODING_HEADERS = ("content-encoding", "content-length")


class Relay:
    def __init__(self, exchange: Exchange, upstream: Any, request: Any) -> None:
        upstream.request = request
        self.upstream = upstream
        self.is_fault: bool = upstream.status_code >= 300
        self._exchange = exchange
        self._received = bytearray()
        self._ending = False
        self._settled = False
        if exchange.journal is not None:
            exchange.journal.loose_ends[self] = self.caller_left

    def downstream(self, httpx: Any, stream: Any) -> Any:
        return httpx.Response(
            self.upstream.status_code, headers=self._headers(), stream=stream, extensions=self.upstream.extensions
        )

    def pass_on(self) -> Iterator[bytes]:
        with self._reading():
            for chunk in limited(self.upstream):
                self._take(chunk)
                yield chunk

    async def apass_on(self) -> AsyncIterator[bytes]:
        with self._reading():
            async for chunk in alimited(self.upstream):
                self._take(chunk)
                yield chunk

    def caller_left(self) -> None:
        """SDKs stop at the last event and never see the connection end, so what arrived may well be whole."""
        if self._settle():
            response = self._response()
            if self._is_whole(response):
                self._finish(response)
            else:
                self._exchange.abandon()

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except GeneratorExit:
            self.caller_left()
            raise
        except ReplyTooLarge as excess:
            self._received.clear()
            if self._settle():
                self._exchange.fail(Fault(self.upstream.status_code, str(excess), too_large=True))
            # With no error, the reply was whole, and only what came after it is cut off.
            if self._exchange.error is not None:
                make_final(self._exchange.error, self.upstream.request)
                raise self._exchange.error from None
        except BaseException as error:
            if self._settle():
                self._exchange.fail(fault_of(error))
            raise
        if self._settle():
            self._finish(self._response())

    def _finish(self, response: Response) -> None:
        try:
            self._exchange.finish(response, connected=was_connected(self.upstream))
        except TrialrunError as error:
            # A retry would pay again for a reply that cannot be recorded.
            make_final(error, self.upstream.request)
            raise

    def _take(self, chunk: bytes) -> None:
        """Finish as soon as the last event is in, since a caller may act on it and leave the stream open."""
        self._received += chunk
        marker = self._exchange.route.codec.end_marker
        if self._settled or marker is None or not self._exchange.request.stream:
            return
        self._ending = self._ending or marker in self._received[-len(chunk) - len(marker) :]
        if self._ending and self._received.endswith((b"\n\n", b"\r\n\r\n")):
            self._ending = False
            response = self._response()
            if self._is_whole(response) and self._settle():
                self._finish(response)

    def _is_whole(self, response: Response) -> bool:
        if response.payload.framing == "text" or self._exchange.route.codec.kind == "opaque":
            return False
        outcome = read_response(self._exchange.route.codec, response)
        return not isinstance(outcome, Fault) or outcome.status is not None

    def _settle(self) -> bool:
        """True the first time only."""
        first, self._settled = not self._settled, True
        if self._exchange.journal is not None:
            self._exchange.journal.loose_ends.pop(self, None)
        return first

    def _headers(self) -> list[tuple[bytes, bytes]]:
        return [pair for pair in self.upstream.headers.raw if pair[0].decode().lower() not in _ENCODING_HEADERS]

    def _response(self) -> Response:
        headers = {name.decode().lower(): value.decode("latin-1") for name, value in self._headers()}
        payload = Payload.parse(bytes(self._received), headers.get("content-type", ""))
        return Response(self.upstream.status_code, headers, payload)
