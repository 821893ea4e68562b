"""LangSmith's runs: from `list_runs` or `runs.query`, flat or in `child_runs`, its CLI, or a bulk export's rows."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from trialrun._cases.source import quoted
from trialrun._core.errors import UsageError
from trialrun._core.jsonish import JsonObject, as_object, as_objects, as_text
from trialrun._core.usage import Usage
from trialrun._exports.observed import (
    count,
    decoded,
    fill_in,
    first_label,
    in_snake_case,
    label,
    note_response,
    tool_call,
)
from trialrun._exports.records import ModelCall, Record, Span, ToolRun, number, seconds

_NO_MODEL_RUN = (
    "this LangSmith trace comes with no run of type llm, so its tool calls are unknown. Export all of its runs: "
    "leave out is_root and run_type, or use `langsmith trace export --full`."
)
_GET_CONTENT = (
    "Export runs with their inputs and outputs (--full in the CLI, `selects` in the API), and check that "
    "LANGSMITH_HIDE_INPUTS and LANGSMITH_HIDE_OUTPUTS are not set."
)
# These are keys of the metadata. A run's own `session_id` is that of its project.
_THREAD_IDS = ("thread_id", "conversation_id", "session_id")
_AGENT_NAMES = ("lc_agent_name", "ls_agent_name", "agent_name")
_AGENT_RUNS = ("LangGraph", "AgentExecutor")


def recognises(item: JsonObject) -> bool:
    if "role" in item or "messages" in item:
        return False
    return not in_snake_case(item).keys().isdisjoint(("run_type", "dotted_order"))


def read(item: JsonObject) -> Iterator[Record]:
    return _run(in_snake_case(item), "", "")


def _run(run: JsonObject, trace_id: str, parent_id: str) -> Iterator[Record]:
    kind, name = label(run.get("run_type")).lower(), label(run.get("name"))
    if not kind:
        raise UsageError("this run's run_type is empty, so it may be a model call. Export runs with that field.")
    extra = as_object(decoded(run.get("extra")))
    metadata = as_object(extra.get("metadata") or decoded(run.get("metadata") or run.get("custom_metadata")))
    run_id = label(run.get("id") or run.get("run_id"))
    parent_id = _parent_id(run) or parent_id
    failed = label(run.get("status")).lower() == "error"
    common: dict[str, Any] = {
        "conversation_id": label(run.get("thread_id")) or first_label(metadata, *_THREAD_IDS),
        "trace_id": label(run.get("trace_id")) or trace_id or ("" if parent_id else run_id),
        "span_id": run_id,
        "parent_id": parent_id,
        "start": seconds(run.get("start_time")),
        "end": seconds(run.get("end_time")),
        "agent": first_label(metadata, *_AGENT_NAMES) or None,
        # The exception comes first, and then its traceback.
        "error": as_text(run.get("error")).partition("Traceback (most")[0].strip()
        or as_text(run.get("error"))
        or ("Its status is error." if failed else None),
    }
    listed = decoded(run.get("child_runs")) or []
    if len(children := as_objects(listed)) != (len(listed) if isinstance(listed, list) else -1):
        raise UsageError(f"its child_runs are {quoted(listed)}, which is not a list of runs. Export it again.")
    if kind == "llm":
        yield _model_call(run, extra, metadata, common)
    # The integration for OpenAI's Agents SDK gives a guardrail the type of a tool.
    elif kind == "tool" and not {"triggered", "openai_span_id"} <= metadata.keys():
        given, call_id = _given(run, metadata)
        call, error = tool_call(name, given, _returned(run), label(extra.get("tool_call_id")) or call_id)
        common["error"] = common["error"] or error
        yield ToolRun(**common, call=call)
        if parent_id:
            yield Span(trace_id=common["trace_id"], start=common["start"], hidden=_NO_MODEL_RUN)
    else:
        # LangSmith sums a trace's tokens on its root, so a root with none made no model call.
        may_lack_calls = kind == "chain" and not (parent_id or children) and number(run.get("total_tokens")) != 0
        is_run = name in (common["agent"], *_AGENT_RUNS)
        yield Span(**common, is_run=is_run, hidden=_NO_MODEL_RUN if may_lack_calls else None)
    for child in children:
        yield from _run(child, common["trace_id"], run_id)


def _parent_id(run: JsonObject) -> str:
    """`parent_run_ids` goes from the root down."""
    ancestors = decoded(run.get("parent_run_ids"))
    return label(run.get("parent_run_id") or (ancestors[-1] if isinstance(ancestors, list) and ancestors else None))


def _given(run: JsonObject, metadata: JsonObject) -> tuple[object, str]:
    """A tool's arguments, out of what the integrations for MCP and Claude's Agent SDK put around them, and its id."""
    inputs = as_object(decoded(run.get("inputs")))
    if inputs.keys() == {"name", "arguments"} and inputs["name"] == label(run.get("name")):
        return inputs["arguments"], ""
    if (call_id := label(metadata.get("tool_call_id"))) and isinstance(inputs.get("input"), dict) and len(inputs) == 1:
        return inputs["input"], call_id
    return run.get("inputs"), ""


def _returned(run: JsonObject) -> object:
    """`outputs` has to be an object, so the SDK puts any other value under a key."""
    outputs = decoded(run.get("outputs"))
    names = as_object(outputs).keys() - {"usage_metadata"}
    return outputs[names.pop()] if names in ({"output"}, {"outputs"}) else outputs


def _model_call(run: JsonObject, extra: JsonObject, metadata: JsonObject, common: dict[str, Any]) -> ModelCall:
    parameters, inputs = as_object(extra.get("invocation_params")), decoded(run.get("inputs"))
    outputs = as_object(decoded(run.get("outputs")))
    call = ModelCall(
        **common,
        model=label(metadata.get("ls_model_name"))
        or first_label(parameters | as_object(inputs), "model", "model_name"),
        usage=_usage(run, as_object(outputs.get("usage_metadata") or metadata.get("usage_metadata"))),
        cost=number(run.get("total_cost") or as_object(run.get("costs")).get("total_cost")),
    )
    calls_made = count(extra.get("tool_call_count"))
    is_googles = metadata.get("ls_provider") == "google"
    is_googles_stream = is_googles and outputs.keys() - {"usage_metadata"} == {"content"}
    got = {"role": "assistant", "content": outputs["content"]} if is_googles_stream else _returned(run)
    fill_in(call, inputs, got, tools=parameters.get("tools"), calls_made=calls_made, remedy=_GET_CONTENT)
    note_response(call, inputs, got, metadata)
    if is_googles and (why := _lost_by_wrap_gemini(call, is_stream=is_googles_stream)):
        call.exchange.incomplete.setdefault(len(call.exchange.messages) - 1, why)
    return call


def _lost_by_wrap_gemini(call: ModelCall, *, is_stream: bool) -> str | None:
    if is_stream and call.exchange.tools:
        return "LangSmith keeps only the text of a stream from Gemini"
    # Such a history continues no reply, so only an id can join the call to the one that shows what was lost.
    is_emptied = any(each.role == "assistant" and not (each.text or each.tool_calls) for each in call.exchange.sent)
    if is_emptied and not call.conversation_id:
        return "LangSmith left a call out of its history, and it has no thread_id to join it to the earlier runs"
    return None


def _usage(run: JsonObject, reported: JsonObject) -> Usage:
    """What the SDK reported, or else what LangSmith counted."""
    totals = as_object(run.get("token_usage")) or run

    def detail(side: str, counted_side: str, name: str) -> int:
        counted = as_object(decoded(run.get(f"{counted_side}_token_details")))
        return count(as_object(reported.get(f"{side}_token_details") or counted.get("raw", counted)).get(name))

    return Usage(
        count(reported.get("input_tokens") or totals.get("prompt_tokens")),
        count(reported.get("output_tokens") or totals.get("completion_tokens")),
        cached_tokens=detail("input", "prompt", "cache_read"),
        reasoning_tokens=detail("output", "completion", "reasoning"),
        cache_write_tokens=detail("input", "prompt", "cache_creation"),
    )
