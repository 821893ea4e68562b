"""Sending spans in batches, with a count of those that were lost and a limit on the wait."""

from __future__ import annotations

import contextvars
import logging
import os
import re
import threading
import time
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter, SpanExportResult

from trialrun._core.redaction import redact
from trialrun._core.text import plural, shorten
from trialrun._intercept.bypass import bypassing
from trialrun._otel import settings
from trialrun._runtime.clock import monotonic

# The first is the SDK's. A replay makes spans much faster than the live application that it is meant for.
_QUEUE_SIZE, _RUNS_QUEUE_SIZE = 2048, 32_768
# At the end, in seconds: how long to wait for the next batch to be taken.
PATIENCE = 5.0

_exporting: contextvars.ContextVar[CountingExporter | None] = contextvars.ContextVar("trialrun.exporting", default=None)


class Sender(Protocol):
    """Whose spans they are."""

    is_for_run: bool

    def note_trouble(self, trouble: str) -> None: ...


class Delivery(NamedTuple):
    """What became of the spans. `handed_over` are those that the application's provider took."""

    sent: int = 0
    lost: int = 0
    handed_over: int = 0
    trouble: str | None = None

    def plus(self, other: Delivery) -> Delivery:
        counts = self.sent + other.sent, self.lost + other.lost, self.handed_over + other.handed_over
        return Delivery(*counts, self.trouble or other.trouble)

    def warning(self) -> str | None:
        if self.trouble is None:
            return None
        what = (
            f"{self.lost:,} of {plural(self.sent + self.lost, 'span')} not sent" if self.lost else "spans may be lost"
        )
        return f"OpenTelemetry: {what}. {self.trouble}"


class CountingExporter(SpanExporter):
    """One of the SDK's, kept from trialrun's front doors and from the log, with a count of what it has done."""

    def __init__(self, name: str, destination: Sender) -> None:
        self._inner = settings.load_exporter(name, self._note_response)
        self._place = settings.place_of(name)
        self.destination = destination
        self.sent = self.failed = 0
        self.last_success = 0.0
        self.complaint = ""
        self._rejected = 0, ""
        self.is_abandoned = False
        self._is_held = destination.is_for_run
        self._turns = threading.Semaphore(0)
        # Of the batch that waits for its turn. It is set once that has been tried.
        self._tried: threading.Event | None = None
        self._resting_until = 0.0
        for kind in type(self._inner).__mro__:
            if kind.__module__.startswith("opentelemetry.exporter."):
                logging.getLogger(kind.__module__).addFilter(_keep_complaint)

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        tried = threading.Event()
        if self._is_held:
            self._tried = tried
            self._turns.acquire()
        try:
            return self._export(spans)
        finally:
            tried.set()

    def take_turn(self, longest_wait: float) -> None:
        """Send the batch that waits, if any. A slow collector gets about a tenth of the run's time at most."""
        if (tried := self._tried) is None or (began := monotonic()) < self._resting_until:
            return
        self._tried = None
        self._turns.release()
        tried.wait(longest_wait)
        if (took := monotonic() - began) > 1:
            self._resting_until = monotonic() + 10 * took

    def let_go(self) -> None:
        self._is_held = False
        self._turns.release()

    def _export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        token, result = _exporting.set(self), SpanExportResult.FAILURE
        self._rejected = 0, ""
        try:
            with bypassing():
                result = result if self.is_abandoned else self._inner.export(spans)
        except Exception as error:
            self.complaint = f"{type(error).__name__}: {error}"
        finally:
            _exporting.reset(token)
        if result is SpanExportResult.SUCCESS:
            rejected = min(self._rejected[0], len(spans))
            if rejected > 0:
                # Before the count, at which the closing thread stops waiting.
                reason = shorten(" ".join(redact(self._rejected[1]).split()), 200).rstrip(".") or "no reason given"
                self.destination.note_trouble(f"{self._place} rejected them ({reason}). Check its limits and its log.")
                self.failed += rejected
            self.sent, self.last_success, self.complaint = self.sent + len(spans) - rejected, monotonic(), ""
        else:
            self.failed += len(spans)
            self.report()
        return result

    def _note_response(self, response: Any, **_: object) -> None:
        """A collector answers 200 even if it rejects some spans, and the SDK reads no further than that."""
        if response.ok and response.content:
            self._rejected = _partial_success(response.content, response.headers.get("content-type", ""))

    def report(self) -> None:
        if not self.complaint:
            self.destination.note_trouble(f"{self._place} did not take them in time.")
            return
        # requests wraps the operating system's few words in three errors of its own.
        cause = re.search(r"\[(?:Errno|WinError) -?\d+\] ([^'\")]+)", self.complaint)
        said = cause[1] if cause else shorten(" ".join(self.complaint.split()), 200).rstrip(".")
        if "timeout, max retries or shutdown" in said:
            said = "no answer"
        remedy = "Check that it is running, and OTEL_EXPORTER_OTLP_ENDPOINT, _PROTOCOL and _HEADERS."
        self.destination.note_trouble(f"{self._place} did not take them ({said}). {remedy}")

    def shutdown(self) -> None:
        self._inner.shutdown()


def _partial_success(body: bytes, content_type: str) -> tuple[int, str]:
    """How many spans were rejected, and why. A body that is not OTLP's, such as a proxy's "OK", rejects none."""
    from google.protobuf import json_format, message  # type: ignore[import-untyped]
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

    answer = ExportTraceServiceResponse()
    try:
        if "json" in content_type:
            json_format.Parse(body, answer, ignore_unknown_fields=True)
        else:
            answer.ParseFromString(body)
    except (json_format.ParseError, message.DecodeError, ValueError, TypeError):
        return 0, ""
    return max(answer.partial_success.rejected_spans, 0), answer.partial_success.error_message


def _keep_complaint(record: logging.LogRecord) -> bool:
    """An exporter logs every retry of every batch. The first line is the one with the cause."""
    if (exporter := _exporting.get()) is None or record.levelno < logging.WARNING:
        return True
    exporter.complaint = exporter.complaint or record.getMessage()
    return False


class Queue(BatchSpanProcessor):
    """The SDK's own would drop its oldest spans without a count, and wait half a minute for a dead collector."""

    def __init__(self, exporter: CountingExporter) -> None:
        self._size = settings.number(
            "OTEL_BSP_MAX_QUEUE_SIZE", _RUNS_QUEUE_SIZE if exporter.destination.is_for_run else _QUEUE_SIZE
        )
        batch = min(settings.number("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", 512), self._size)
        super().__init__(exporter, max_queue_size=self._size, max_export_batch_size=batch)
        self.counted = exporter
        self._taken = self._refused = 0
        self._counting = threading.RLock()
        self._start_closer()

    def on_end(self, span: ReadableSpan) -> None:
        with self._counting:
            if self._process != os.getpid():
                # A forked child has no threads, and the SDK empties its queue, as the parent will send those.
                self._taken = self.counted.sent + self.counted.failed
                self._start_closer()
            has_room = self._waiting < self._size
            self._taken += has_room
            self._refused += not has_room
        if has_room:
            super().on_end(span)
        elif self.counted.complaint:
            self.counted.report()
        else:
            trouble = "They came faster than the collector took them. Raise OTEL_BSP_MAX_QUEUE_SIZE."
            self.counted.destination.note_trouble(trouble)

    @property
    def _waiting(self) -> int:
        return self._taken - self.counted.sent - self.counted.failed

    def begin_closing(self) -> None:
        self.counted.let_go()
        self._closing.set()

    def _close_when_told(self) -> None:
        """It has a thread from the start, as from Python 3.12 none can be started while the process exits."""
        self._closing.wait()
        self.force_flush()
        self.shutdown()  # type: ignore[no-untyped-call]

    def _start_closer(self) -> None:
        self._process, self._closing = os.getpid(), threading.Event()
        threading.Thread(target=self._close_when_told, name="trialrun-otel", daemon=True).start()

    def finish(self, began: float, deadline: float) -> Delivery:
        exporter = self.counted
        if self._process != os.getpid() or exporter.is_abandoned:
            return Delivery()
        while self._waiting and monotonic() < min(max(began, exporter.last_success) + PATIENCE, deadline):
            time.sleep(0.005)
        if self._waiting:
            exporter.is_abandoned = True
            exporter.report()
        sent = exporter.sent
        return Delivery(sent, self._taken + self._refused - sent)
