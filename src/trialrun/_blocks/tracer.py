"""`Tracer`: a line of JSON, or a span, for each model call, tool call and step. See docs/reference/formats.md."""

from __future__ import annotations

import json
import os
import re
import threading
import time
from collections import Counter
from collections.abc import Iterable
from contextlib import ExitStack, nullcontext
from datetime import UTC, datetime
from pathlib import Path
from types import EllipsisType
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from trialrun._blocks.lifespan import extend_to_requests, is_in_a_lifespan
from trialrun._core.calls import Call, Labels
from trialrun._core.errors import UsageError
from trialrun._core.images import summary_part
from trialrun._core.jsonish import JsonObject, present, to_utf8, without
from trialrun._core.messages import Message, ToolCall
from trialrun._core.redaction import redact_json
from trialrun._intercept.install import install
from trialrun._pipeline.tool_results import WaitingTools
from trialrun._protocols.credentials import blank_credentials
from trialrun._runtime.config import new_run_id
from trialrun._runtime.context import scope
from trialrun._runtime.credentials import note_environment
from trialrun._runtime.locks import editing_alone
from trialrun._runtime.reporting import warn
from trialrun._trace.continued import WHOLE_FORMAT, WrittenLines

if TYPE_CHECKING:
    from trialrun._otel.spans import SpanWriter

# How many failed requests may wait for a retry before the oldest is given up on.
_REMEMBERED = 256
_TOOL_FIELDS = ("args", "result", "result_images", "structured_result")
_KINDS = {"chat": "llm", "opaque": "llm", "embedding": "embedding"}


class _Asked(NamedTuple):
    """Where and when a tool call was asked for."""

    labels: JsonObject
    at: float


class Tracer:
    """Append a line of JSON to `path` for each model call, tool call and `step(kind=)` inside `with Tracer(...):`.

    With `otel=True`, each is sent as an OpenTelemetry span, and `path` may be left out. `run` names the run in each.
    With `content=False`, prompts, replies and tool data are left out. Spans have them only with `content=True`, or if
    `content` is not given and OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT is `true`.
    """

    def __init__(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        run: str | None = None,
        content: bool | EllipsisType = ...,
        otel: bool = False,
    ) -> None:
        if path is None and not otel:
            raise UsageError("Tracer needs a path to write to, or otel=True to send spans.")
        self.path = None if path is None else Path(path).expanduser().absolute()
        self.run = run or new_run_id()
        # None cannot stand for "not given": `content=os.getenv(...)` must keep content out when that is unset.
        self._content = content
        self._otel = otel
        self._stack: ExitStack | None = None

    def __enter__(self) -> Self:
        if self._stack is not None:
            sharing = f"; they can share {self.path}" if self.path else ""
            raise UsageError(f"This Tracer is already open. Make another for each block{sharing}.")
        spans = self._span_writer() if self._otel else None
        writers: list[SpanWriter | TraceWriter] = [spans] if spans else []
        if self.path is not None:
            writers.append(TraceWriter(self.path, self.run, content=bool(self._content), whole_lines=True))
        install()
        self._stack = ExitStack()
        if spans and is_in_a_lifespan():
            # uvicorn then dies of the signal that stopped it, so that no exit handler runs.
            self._stack.callback(spans.destination.flush)
        for writer in writers:
            self._stack.callback(writer.flush)
            self._stack.enter_context(extend_to_requests(scope(observer=writer)))
        return self

    def __exit__(self, *exception: object) -> None:
        stack, self._stack = self._stack, None
        if stack is not None:
            stack.close()

    def _span_writer(self) -> SpanWriter:
        from trialrun._otel import require_sdk

        require_sdk("Tracer(otel=True)")
        from trialrun._otel.export import shared_destination
        from trialrun._otel.spans import SpanWriter

        content = None if self._content is ... else bool(self._content)
        return SpanWriter(shared_destination(), {"trialrun.run.id": self.run}, content=content)


class TraceWriter:
    """The observer behind a `Tracer` and `--llm-trace`. It creates the file, or with `empty` starts it anew.

    Without `whole_lines`, a call that repeats much of an earlier line only refers to it.
    """

    def __init__(
        self, path: Path, run: str, *, content: bool = True, empty: bool = False, whole_lines: bool = False
    ) -> None:
        self.path = path
        self.run = run
        self._content = content
        self._written = WrittenLines() if content and not whole_lines else None
        # The file's size after the latest line that another may continue.
        self._end = 0
        self._tools: WaitingTools[_Asked] = WaitingTools()
        self._failures: Counter[int] = Counter()
        self._lock = threading.RLock()
        self._create(empty=empty)

    def _create(self, *, empty: bool) -> None:
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with self.path.open("wb+" if empty else "ab+") as file:
                # A full disk may have left half a line, which must not swallow the next.
                if file.seekable() and file.seek(0, os.SEEK_END) and file.seek(-1, os.SEEK_END) >= 0:
                    file.write(b"" if file.read(1) == b"\n" else b"\n")
        except OSError as error:
            raise UsageError(f"Cannot write the trace {self.path}: {error.strerror or error}.") from None

    def call_began(self, call: Call) -> None:
        with self._lock:
            self._write_tools(self._tools.answered_by(call))

    def call_ended(self, call: Call, body: object, labels: Labels) -> None:
        note_environment(if_changed=True)
        head = _head(labels) | {"agent": call._agent}
        line = {
            "kind": _KINDS[call._kind],
            "tokens": call.usage.input_tokens + call.usage.output_tokens,
            "ms": call.ms,
            "error": call.error,
            "attempt": self._attempt(call, body),
            "input_chars": sum(len(message.text) for message in call.messages),
            "model": call.model,
            "role": call._role,
            "source": call._source,
            "usage": call.usage._to_json(),
            "cost": call.cost,
            "finish_reason": call.finish_reason,
        }
        self._write_call(head | line, _content(call))
        with self._lock:
            self._write_tools(self._tools.add(call, _Asked(head, time.perf_counter())))

    def step_began(self, step: Labels, kind: str) -> None:
        pass

    def step_ended(self, step: Labels, kind: str, ms: float, error: BaseException | None) -> None:
        labels, record = step._replace(records=step.records[:-1]), step.records[-1]
        if kind == "tool":
            with self._lock:
                self._tools.claim(step)
        said = error and f"{type(error).__name__}: {error}"
        own = {name: item for name, item in _plain(record).items() if name not in _TOOL_FIELDS}
        line = _head(labels) | {"kind": kind, "ms": ms, "error": said} | own
        self._write(line, {name: item for name, item in _plain(record).items() if name not in own})

    def _attempt(self, call: Call, body: object) -> int:
        if call.error is None and not self._failures:
            return 1
        request = hash(repr(body))
        with self._lock:
            attempt = self._failures.pop(request, 0) + 1
            if call.error is not None:
                self._failures[request] = attempt
            if len(self._failures) > _REMEMBERED:
                del self._failures[next(iter(self._failures))]
        return attempt

    def flush(self) -> None:
        """Write the tool calls that still wait for a result, as unanswered."""
        with self._lock:
            self._write_tools(self._tools.give_up())

    def _write_tools(self, finished: Iterable[tuple[ToolCall, _Asked]]) -> None:
        for tool_call, asked in finished:
            ms = round((time.perf_counter() - asked.at) * 1000, 1)
            line: JsonObject = {"kind": "tool", "tool": tool_call.name, "ms": ms, "error": tool_call.error}
            if tool_call.result is None and tool_call.error is None:
                line |= {"status": "unanswered", "ms": None}
            images = present(result_images=list(map(str, tool_call.images)) or None)
            self._write(asked.labels | line, {"args": tool_call.args, "result": tool_call.result, **images})

    def _write_call(self, fields: JsonObject, content: JsonObject) -> None:
        if self._written is None or fields["kind"] != "llm":
            self._write(fields, content)
            return
        with self._lock:
            # The file was deleted, or another run started it anew.
            if self._end and self._size() < self._end:
                self._written, self._end = WrittenLines(), 0
            draft = self._written.draft(content)
            if self._write(fields, draft.content, draft.format) and draft.line is not None:
                self._written.add(draft)
                self._end = self._size()

    def _size(self) -> int:
        try:
            return self.path.stat().st_size
        except OSError:
            return 0

    def _write(self, fields: JsonObject, content: JsonObject, version: int = WHOLE_FORMAT) -> bool:
        """False if the line was lost."""
        stamp = {"format": version, "run": self.run, "ts": datetime.now(UTC).isoformat(timespec="milliseconds")}
        defaults = {"tokens": 0, "status": "error" if fields["error"] else "ok", "attempt": 1, "input_chars": 0}
        kept = redact_json(fields, numbers=False) | redact_json(content if self._content else {})
        if not self._content and isinstance(kept["error"], str):
            # Messages quote replies and tool data. A leading exception's name is safe.
            kind = re.match(r"\w+(?:Error|Exception|Exceeded)(?=:|$)", kept["error"])
            kept["error"] = kind[0] if kind else "error"
        # ASCII, since some readers also split lines at U+2028.
        text = json.dumps(stamp | {"agent": None, "task": None, "kind": None} | defaults | kept | stamp)
        try:
            # One unbuffered append is whole among other processes' lines, except on Windows, where it seeks first.
            turn = editing_alone(self.path) if os.name == "nt" else nullcontext()
            with self._lock, turn, self.path.open("ab", buffering=0) as file:
                if file.write(to_utf8(text + "\n")) <= len(text):
                    raise OSError("only part of it could be written")
        except OSError as error:
            warn(f"A line of the trace {self.path} was lost: {error.strerror or error}.")
            return False
        return True


def _head(labels: Labels) -> JsonObject:
    record = {name: item for each in labels.records for name, item in each.items()}
    own = _plain(without(record, *_TOOL_FIELDS, "tool"))
    return {**own, "agent": labels.agent, "task": labels.task, **(labels.trial or {})}


def _plain(record: dict[str, Any]) -> JsonObject:
    """Whatever a user put in a record, as JSON data."""
    if not record:
        return {}
    import pydantic_core

    plain = {}
    for name, item in list(record.items()):
        try:
            plain[str(name)] = json.loads(pydantic_core.to_json(item, fallback=repr, inf_nan_mode="strings"))
        except ValueError:
            plain[str(name)] = repr(item)
    return plain


def _content(call: Call) -> JsonObject:
    """In OpenAI's chat layout, whatever the protocol was, so that `Trace.from_messages` reads it."""
    return {
        "messages": [_message(message) for message in call.messages],
        "tools": [{"type": "function", "function": tool._declaration()} for tool in call.tools],
        "params": blank_credentials(call.params),
        "reply": None if call.error else _message(call.reply),
    }


def _message(message: Message) -> JsonObject:
    tool_calls = [
        {
            "id": call.id,
            "type": "function",
            "function": {"name": call.name, "arguments": json.dumps(redact_json(call.args), ensure_ascii=False)},
        }
        for call in message.tool_calls
    ]
    return present(
        role=message.role,
        content=message.text,
        images=list(map(summary_part, message.images)) if message.images else None,
        reasoning=message.reasoning or None,
        tool_calls=tool_calls or None,
        tool_call_id=message.tool_call_id or None,
        name=message._tool_name or None,
    )
