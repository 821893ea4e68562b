"""The files that `Tracer` and `--llm-trace` write. See docs/reference/formats.md."""

from __future__ import annotations

from collections.abc import Iterator, MutableMapping

from trialrun._cases.source import quoted
from trialrun._core.errors import UsageError
from trialrun._core.jsonish import JsonObject, as_count, as_object, as_text
from trialrun._core.messages import ToolCall
from trialrun._core.usage import Usage
from trialrun._exports.exchanges import read_exchange
from trialrun._exports.records import Exchange, ModelCall, Record, ToolRun
from trialrun._trace.continued import CONTINUED_FORMAT, made_whole

_NO_CONTENT = "it was written without prompts and replies. Trace again with content=True."


def recognises(item: JsonObject) -> bool:
    return "format" in item and "kind" in item and "run" in item


def read(line: JsonObject, earlier_lines: MutableMapping[str, JsonObject]) -> Iterator[Record]:
    """`earlier_lines` keeps those that a later one may continue."""
    line = _whole(line, earlier_lines)
    owner = repr([line.get(key) for key in ("run", "test", "trial", "agent")])
    error = str(line["error"]) if line.get("error") else None
    if line["kind"] == "tool" and line.get("status") != "unanswered":
        result = line.get("result")
        call = ToolCall(as_text(line.get("tool") or line.get("task")), as_object(line.get("args")))
        call = ToolCall(call.name, call.args, result=result if isinstance(result, str) else None)
        # The line does not say whose call it was, and it may be a judge's.
        yield ToolRun(call=call, trace_id=owner, error=error, is_detail=True)
    elif line["kind"] == "llm" and line.get("role") == "subject":
        has_content = isinstance(line.get("messages"), list) and "reply" in line
        usage, cost, ms = as_object(line.get("usage")), line.get("cost"), line.get("ms")
        yield ModelCall(
            exchange=read_exchange(line["messages"], line["reply"], tools=line.get("tools"))
            if has_content
            else Exchange(),
            hidden=None if has_content or error else _NO_CONTENT,
            trace_id=owner,
            stays_in_trace=True,
            name=as_text(line.get("test")),
            # Only the order of the lines is exact, so each is timed from 0.
            end=ms / 1000 if isinstance(ms, int | float) else 0,
            agent=as_text(line.get("agent")) or None,
            error=error,
            is_detail=error is not None,
            model=as_text(line.get("model")),
            usage=Usage(*(as_count(usage.get(name)) for name in Usage.__slots__)),
            cost=cost if isinstance(cost, int | float) else None,
            finish_reason=as_text(line.get("finish_reason")),
        )


def _whole(line: JsonObject, earlier_lines: MutableMapping[str, JsonObject]) -> JsonObject:
    if type(version := line["format"]) is not int:
        raise UsageError("a line's format is not a number, so it has been altered. Give the trace as written.")
    if not 1 <= version <= CONTINUED_FORMAT:
        raise UsageError(
            f"it has format {quoted(version)}, and this trialrun reads {CONTINUED_FORMAT}. Upgrade trialrun."
        )
    try:
        whole = made_whole(line, earlier_lines) if version == CONTINUED_FORMAT else line
    except ValueError as error:
        raise UsageError(f"{error}. Give the whole trace, as it was written.") from None
    if isinstance(whole.get("line_id"), str) and isinstance(whole.get("messages"), list):
        earlier_lines[whole["line_id"]] = whole
    return whole
