"""Langfuse's traces and observations: a trace's download, a batch or blob export, or the public API's objects.

The UI and the API name fields in camelCase. Blob exports and the Python SDK name the same fields in snake_case.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from trialrun._cases.source import quoted
from trialrun._core.errors import UsageError
from trialrun._core.jsonish import JsonObject, as_object, as_objects
from trialrun._core.usage import Usage
from trialrun._exports.observed import decoded, fill_in, first_label, in_snake_case, label, note_response, tool_call
from trialrun._exports.records import ModelCall, Record, Span, ToolRun, number, seconds

_NO_GENERATION = (
    "this Langfuse trace comes with no generation, so its tool calls are unknown. Export the Observations table "
    "with every type, or download the trace from its own page."
)
_GET_CONTENT = (
    "Export observations with their input and output (the API's field group `io`), and check that the application "
    "neither masks them nor sets capture_input or capture_output to False."
)
_TYPES = {"GENERATION", "SPAN", "EVENT", "AGENT", "TOOL", "CHAIN", "RETRIEVER", "EVALUATOR", "EMBEDDING", "GUARDRAIL"}
# Vercel's SDK reports a whole tool loop as a generation, with one more below it for each step.
_WHOLE_LOOP = re.compile(r"\bai\.(generate|stream)(Text|Object)$")
_AGENT_NAME = re.compile(r"(?:invoke_agent|agent_run) \[?(.+?)\]?")
_ENDINGS = ("finish_reason", "gen_ai.response.finish_reasons", "ai.response.finishReason", "llm.finish_reason")
_ENDED_ON_A_CALL = re.compile(r"tool[_-](call|use)|function_call")
_OPENINFERENCE_CALL = re.compile(r"llm\.output_messages\.\d+\.message\.tool_calls\.")
_TIME_OF_DAY = re.compile(r"\d\d:\d\d:\d\d")


def recognises(item: JsonObject) -> bool:
    if "role" in item or "messages" in item:
        return False
    fields = in_snake_case(item)
    if "observations" in fields:
        return True
    if "trace_id" in fields:
        is_observation = "parent_observation_id" in fields or {"start_time", "level"} <= fields.keys()
        return is_observation or label(fields.get("type")).upper() in _TYPES or "data_type" in fields
    is_session = isinstance(fields.get("traces"), list) and "project_id" in fields
    return is_session or _is_trace(fields) or _is_trace(in_snake_case(as_object(fields.get("trace"))))


def read(item: JsonObject) -> Iterator[Record]:
    fields = in_snake_case(item)
    # A blob export has scores beside its observations.
    if "data_type" in fields:
        return
    if "traces" in fields:
        for trace in as_objects(fields["traces"]):
            yield from read(trace)
    elif "trace_id" in fields and "observations" not in fields:
        yield from _observation(fields, "")
    else:
        yield from _trace(in_snake_case(as_object(fields.get("trace"))) | fields)


def _is_trace(fields: JsonObject) -> bool:
    keys = fields.keys()
    return {"id", "timestamp"} <= keys and (
        "bookmarked" in keys or "html_path" in keys or {"tags", "session_id"} <= keys
    )


def _trace(fields: JsonObject) -> Iterator[Record]:
    """A download lists the observations twice. The outer list, which `fields` has, is the one with their content."""
    listed = decoded(fields.get("observations"))
    observations = as_objects(listed)
    trace_id = label(fields.get("id") or fields.get("trace_id"))
    # The API's list of traces has only the ids of their observations, and the table's export has not even those.
    is_whole = isinstance(listed, list) and len(observations) == len(listed)
    if observations and not is_whole:
        raise UsageError(f"its observations are {quoted(listed)}, and some are no objects. Export the trace again.")
    yield Span(
        trace_id=trace_id,
        conversation_id=label(fields.get("session_id")),
        user_id=label(fields.get("user_id")),
        start=_time(fields.get("timestamp")),
        hidden=None if is_whole else _NO_GENERATION,
    )
    for each in observations:
        observation = in_snake_case(each)
        yield from _observation(
            observation | {"user_id": observation.get("user_id") or fields.get("user_id")}, trace_id
        )


def _observation(fields: JsonObject, trace_id: str) -> Iterator[Record]:
    kind, name = label(fields.get("type")).upper(), label(fields.get("name"))
    if kind not in _TYPES:
        raise UsageError(
            f"an observation's type is {quoted(kind)}, so it may be a model call. Export it with its type."
        )
    metadata = as_object(decoded(fields.get("metadata")))
    # What came in by OpenTelemetry keeps its attributes here.
    metadata = as_object(decoded(metadata.get("attributes"))) | metadata
    failed = label(fields.get("level")).upper() == "ERROR"
    common: dict[str, Any] = {
        "conversation_id": label(fields.get("session_id")),
        "user_id": label(fields.get("user_id")),
        "trace_id": label(fields.get("trace_id")) or trace_id,
        "span_id": label(fields.get("id")),
        "parent_id": label(fields.get("parent_observation_id")),
        "start": _time(fields.get("start_time")),
        "end": _time(fields.get("end_time")),
        "agent": first_label(metadata, "lc_agent_name", "gen_ai.agent.name") or None,
        "error": (label(fields.get("status_message")) or "Its level is ERROR.") if failed else None,
    }
    is_loop = _WHOLE_LOOP.search(first_label(metadata, "ai.operationId") or name) is not None
    if kind == "GENERATION" and not (is_loop or _is_embedding(fields, metadata)):
        yield _generation(fields, metadata, common)
    elif kind == "TOOL":
        yield from _tool(fields, metadata, common)
    elif kind == "AGENT" or is_loop or name in (common["agent"], "LangGraph"):
        if kind == "AGENT" and not common["agent"]:
            common["agent"] = (match[1] if (match := _AGENT_NAME.fullmatch(name)) else name) or None
        yield Span(**common, is_run=True, hidden=_NO_GENERATION)
    else:
        yield Span(**common)


def _is_embedding(fields: JsonObject, metadata: JsonObject) -> bool:
    """Before it had a type for them, Langfuse took any span that names a model for a generation."""
    named = first_label(metadata, "gen_ai.operation.name", "openinference.span.kind", "ai.operationId")
    return "embed" in (named or first_label(fields, "model", "provided_model_name")).lower()


def _generation(fields: JsonObject, metadata: JsonObject, common: dict[str, Any]) -> ModelCall:
    costs = [as_object(decoded(fields.get("cost_details"))).get("total")]
    call = ModelCall(
        **common,
        model=first_label(fields, "model", "provided_model_name"),
        usage=_usage(fields),
        # Where Langfuse knows no price, it gives 0.
        cost=next(
            filter(None, map(number, [*costs, fields.get("calculated_total_cost"), fields.get("total_cost")])), None
        ),
        finish_reason=first_label(metadata, "finish_reason"),
    )
    fill_in(
        call,
        fields.get("input"),
        fields.get("output"),
        tools=metadata.get("tools") or metadata.get("gen_ai.tool.definitions"),
        calls_made=_fewest_calls(fields, metadata),
        remedy=_GET_CONTENT,
    )
    note_response(call, fields.get("input"), fields.get("output"), metadata)
    return call


def _fewest_calls(fields: JsonObject, metadata: JsonObject) -> int:
    """An integration may give only a reply's text as the output, and its tool calls as attributes."""
    if isinstance(counted := decoded(fields.get("tool_call_names")), list) and counted:
        return len(counted)
    # Vercel's SDK may ask for structured output by a tool, and then shows it as the reply.
    if "Object" in first_label(metadata, "ai.operationId"):
        return 0
    has_ended_so = any(_ENDED_ON_A_CALL.search(str(metadata.get(name))) for name in _ENDINGS)
    return int(has_ended_so or any(map(_OPENINFERENCE_CALL.match, metadata)))


def _tool(fields: JsonObject, metadata: JsonObject, common: dict[str, Any]) -> Iterator[Record]:
    name = first_label(metadata, "gen_ai.tool.name", "tool.name") or label(fields.get("name")).removeprefix(
        "execute_tool "
    )
    # ADK adds a span of this name around calls that ran in parallel.
    if name.startswith("(merged"):
        yield Span(**common)
        return
    call_id = first_label(metadata, "tool_call_id", "gen_ai.tool.call.id", "ai.toolCall.id")
    call, error = tool_call(name, fields.get("input"), fields.get("output"), call_id)
    common["error"] = common["error"] or error
    yield ToolRun(**common, call=call)
    if common["parent_id"]:
        yield Span(trace_id=common["trace_id"], start=common["start"], hidden=_NO_GENERATION)


def _usage(fields: JsonObject) -> Usage:
    """Langfuse prices each kind of token apart, so `input` leaves out the cached ones. Older SDKs left them in."""
    counts = _counts(decoded(fields.get("usage_details"))) or _counts(decoded(fields.get("usage")))

    def first(*names: str) -> int:
        return next((counts[name] for name in names if name in counts), 0)

    def matching(pattern: str) -> list[int]:
        return [value for name, value in counts.items() if re.search(pattern, name)]

    sent = first("input", "input_tokens", "prompt_tokens")
    got = first("output", "output_tokens", "completion_tokens")
    if sent + got != first("total", "total_tokens"):
        sent = max(sent, sum(matching("input|^prompt_(tokens$|details)")))
        got = max(got, sum(matching("output|^completion_(tokens$|details)")))
    return Usage(
        sent,
        got,
        cached_tokens=max(matching("cache_read|cached"), default=0),
        reasoning_tokens=max(matching("reasoning"), default=0),
        # Anthropic's writes are counted apart by how long they are kept.
        cache_write_tokens=max([*matching("cache_creation|cache_write"), sum(matching("cache_creation_(5m|1h)$"))]),
    )


def _counts(usage: object) -> dict[str, int]:
    """OpenAI's usage, as the SDK sends it, nests its details. `usage` has costs beside its counts."""
    counts: dict[str, int] = {}
    for name, value in as_object(usage).items():
        if isinstance(value, dict):
            counts |= {f"detail.{inner}": each for inner, each in _counts(value).items()}
        elif (found := number(value)) is not None and "cost" not in name.lower():
            counts[name] = int(found)
    return counts


def _time(value: object) -> float:
    """A time of day alone is enough to order the observations of a trace."""
    time = label(value) if isinstance(value, str) else value
    return seconds(f"1970-01-01T{time}" if isinstance(time, str) and _TIME_OF_DAY.match(time) else time)
