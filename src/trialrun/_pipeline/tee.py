"""Passing a live response to its caller as it arrives, while keeping a copy with which to end the attempt."""

from __future__ import annotations

from collections import deque

from trialrun._core.errors import UsageError
from trialrun._pipeline.attempt import Attempt
from trialrun._pipeline.faults import fault_of
from trialrun._pipeline.prices import cost_of
from trialrun._pipeline.wire import NetworkError, WireResponse
from trialrun._protocols.credentials import note_issued_credentials
from trialrun._protocols.payload import Payload
from trialrun._protocols.responses import Fault, Response, read_response
from trialrun._runtime.clock import ms_since
from trialrun._runtime.credentials import note_credentials

# In bytes, once decompressed, so that an endless or a highly compressed reply cannot fill the memory.
# A stream of 128,000 tokens takes about a third of it.
LARGEST_REPLY = 128 * 2**20


class Tee:
    def __init__(self, attempt: Attempt, response: WireResponse, started: float) -> None:
        self._attempt = attempt
        self._response = response
        self._started = started
        self._received = bytearray()
        self._size = 0
        self._read_ahead: deque[bytes] = deque()
        self._is_exhausted = False
        self._saw_end_marker = False

    async def read(self) -> bytes | None:
        return self._read_ahead.popleft() if self._read_ahead else await self._receive()

    async def read_ahead(self) -> None:
        """Receive all of it now, which ends the attempt. `read` still gives it to the caller."""
        try:
            while (chunk := await self._receive()) is not None:
                self._read_ahead.append(chunk)
        finally:
            await self._response.body.close()

    async def close(self) -> None:
        await self._response.body.close()
        self.caller_left()

    def end_with_the_trial(self) -> None:
        """If its caller drops the stream without closing it."""
        if (journal := self._attempt.context.journal) is not None:
            journal.pending[self] = self.caller_left
            self._attempt.on_end(lambda: journal.pending.pop(self, None))

    def caller_left(self) -> None:
        """SDKs stop at the last event and never see the connection end, so what arrived may well be whole."""
        attempt = self._attempt
        if attempt.has_ended:
            return
        if self._is_whole(response := self._so_far()):
            self._end(response)
            return
        # Stopping part-way is the caller's right, but half a reply cannot be replayed.
        call = attempt.call
        call.error, call.cost, call._abandoned = "The caller closed the stream before its end.", None, True
        call.ms = ms_since(self._started)
        journal = attempt.context.journal
        if journal is not None and call.tools and self in journal.pending_when_checked:
            journal.record_error(
                UsageError(
                    f"The tool calls were checked while a stream from {call.model} that offered tools was open, and "
                    "it was never read to its end. Its tool calls are unknown, so read it to the end first."
                )
            )
        elif journal is not None:
            journal.warn(
                f"A stream from {attempt.route.model or attempt.url} was closed before its end, so it is not in the "
                "trace, its cost is unknown and it cannot be replayed. Read it to the end."
            )
        attempt.end(f"the caller closed the stream from {attempt.host} before its end")

    async def _receive(self) -> bytes | None:
        if self._is_exhausted:
            return None
        try:
            self._refuse_more_than_the_limit(self._response.declared_size)
            chunk = await self._response.body.read()
            self._size += len(chunk or b"")
            self._refuse_more_than_the_limit(self._size)
        except NetworkError as error:
            await self._break_off(error.fault)
            return None
        except BaseException as error:
            end_with_fault(self._attempt, fault_of(error), self._started)
            raise
        self._is_exhausted = chunk is None
        if not self._attempt.has_ended:
            self._received += chunk or b""
            if chunk is None:
                self._end(self._so_far())
            elif self._may_have_ended(chunk) and self._is_whole(response := self._so_far()):
                # A caller may act on the last event and leave the stream open.
                self._end(response)
        return chunk

    def _refuse_more_than_the_limit(self, size: int) -> None:
        if size > LARGEST_REPLY:
            detail = f"the reply is larger than {LARGEST_REPLY / 2**20:g} MiB, the most that trialrun reads"
            raise NetworkError(Fault(self._response.status, detail, too_large=True))

    async def _break_off(self, fault: Fault) -> None:
        self._is_exhausted = True
        self._received.clear()
        self._read_ahead.clear()
        attempt = end_with_fault(self._attempt, fault, self._started)
        await self._response.body.close()
        # With no error, the reply was whole, and only what came after it is lost.
        if attempt.error is not None and not attempt.request.is_own:
            raise attempt.error from None

    def _may_have_ended(self, chunk: bytes) -> bool:
        marker = self._attempt.route.codec.end_marker
        if marker is None or not self._attempt.asked.stream:
            return False
        self._saw_end_marker = self._saw_end_marker or marker in self._received[-len(chunk) - len(marker) :]
        if self._saw_end_marker and self._attempt.route.codec.is_between_events(self._received):
            self._saw_end_marker = False
            return True
        return False

    def _so_far(self) -> Response:
        status, headers = self._response.status, self._response.headers
        return Response(status, headers, Payload.parse(bytes(self._received), headers.get("content-type", "")))

    def _is_whole(self, response: Response) -> bool:
        codec = self._attempt.route.codec
        if response.payload.framing == "text" or codec.kind == "opaque":
            return False
        outcome = read_response(codec, response)
        return not isinstance(outcome, Fault) or outcome.status is not None

    def _end(self, response: Response) -> None:
        attempt, call = self._attempt, self._attempt.call
        call.ms = ms_since(self._started)
        self._received.clear()
        reason = f"{attempt.host or 'the local model'} gave status {response.status} in {call.ms:.0f} ms"
        if call.model and 300 <= response.status < 400:
            attempt.fail(Fault(response.status, f"it redirects to {response.headers.get('location')}"), "live")
            attempt.end(reason, is_call=False)
            return
        note_credentials("", response.headers.items())
        if attempt.route.codec.kind == "opaque":
            note_issued_credentials(response.payload.data)
        attempt.is_connected = self._response.is_connected and not attempt.is_stubbed
        attempt.read(response, "mocked" if attempt.is_stubbed else "live")
        if attempt.reply is not None and call.model and not attempt.is_stubbed:
            call.cost = cost_of(attempt, attempt.reply.usage)
        attempt.end(reason)


def end_with_fault(attempt: Attempt, fault: Fault, started: float) -> Attempt:
    """The network failed, the reply was too large, or the caller gave up before it was whole."""
    if not attempt.has_ended:
        attempt.call.ms = ms_since(started)
        attempt.fail(fault, "mocked" if attempt.is_stubbed else "live")
    return attempt.end(f"no whole reply came from {attempt.host or 'the local model'}")
