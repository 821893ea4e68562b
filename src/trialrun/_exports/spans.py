"""Telling what an OpenTelemetry span is, in either dialect and from any kind of file."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from trialrun._core.errors import UsageError
from trialrun._core.jsonish import JsonObject, as_object, as_text
from trialrun._core.messages import ToolCall
from trialrun._core.usage import Usage
from trialrun._exports import gen_ai, openinference
from trialrun._exports.attributes import CutShortError, amount, count, first, parsed, text
from trialrun._exports.records import HOW_TO_UNMASK, Exchange, ModelCall, Record, Span, ToolRun, UnreadableError
from trialrun._trace.parts import result_text

_CAPTURE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
_OPENINFERENCE = "Unset the OPENINFERENCE_HIDE_* variables, and the hide_* options of its TraceConfig."
_OPENLLMETRY = "Set TRACELOOP_TRACE_CONTENT=true."
_OFFICIAL = (
    f"Set {_CAPTURE}=SPAN_ONLY and OTEL_SEMCONV_STABILITY_OPT_IN=gen_ai_latest_experimental. Older versions take "
    f"{_CAPTURE}=true and send the messages as logs, so export those to the same file."
)
_CUT = (
    "Raise OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT, which is 128 unless set, and unset OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT and "
    "OTEL_SPAN_ATTRIBUTE_VALUE_LENGTH_LIMIT."
)
_ANTHROPIC = "Set ANTHROPIC_OPEN_TELEMETRY_TRACES_CONTENT_MODE=content."
_CUT_BY_ANTHROPIC = (
    "Anthropic's SDK left out some of the messages of a model call, so its tool calls are unknown. Raise "
    "ANTHROPIC_OPEN_TELEMETRY_TRACES_MAX_CONTENT_BYTES."
)
_NO_CALLS = "the agent's span has no span of a model call with it. Instrument the model's SDK, and export whole traces."
_KINDS = {
    **dict.fromkeys(("chat", "text_completion", "generate_content", "completion", "llm"), "call"),
    **dict.fromkeys(("execute_tool", "tool"), "tool"),
    **dict.fromkeys(("invoke_agent", "agent"), "agent"),
    **dict.fromkeys(("invoke_workflow", "workflow", "chain"), "run"),
    **dict.fromkeys(("embeddings", "embedding", "create_agent", "retrieval", "retriever", "rerank"), "other"),
    **dict.fromkeys(("reranker", "guardrail", "evaluator", "prompt", "task", "execute_task"), "other"),
}
_KIND_NAMES = ("gen_ai.operation.name", "openinference.span.kind", "llm.request.type", "traceloop.span.kind")
_SIGNS_OF_A_CALL = (
    *("gen_ai.request.model", "gen_ai.output.messages", "gen_ai.completion", "gen_ai.completion.0.role"),
    *("gen_ai.input.messages", "gen_ai.prompt.0.role", "llm.output_messages.0.message.role"),
    *("llm.input_messages.0.message.role", "llm.model_name", "llm.invocation_parameters"),
)
_SESSIONS = ("session.id", "langfuse.session.id", "traceloop.association.properties.session_id")
_USAGE = {
    "input_tokens": ("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt"),
    "output_tokens": ("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens", "llm.token_count.completion"),
    "cached_tokens": (
        *("gen_ai.usage.cache_read.input_tokens", "gen_ai.usage.cache_read_input_tokens"),
        *("gen_ai.usage.details.cache_read_tokens", "llm.token_count.prompt_details.cache_read"),
    ),
    "reasoning_tokens": (
        *("gen_ai.usage.reasoning.output_tokens", "gen_ai.usage.details.reasoning_tokens"),
        "llm.token_count.completion_details.reasoning",
    ),
    "cache_write_tokens": (
        *("gen_ai.usage.cache_creation.input_tokens", "gen_ai.usage.cache_creation_input_tokens"),
        *("gen_ai.usage.cache_write.input_tokens", "gen_ai.usage.cache_write_input_tokens"),
        "llm.token_count.prompt_details.cache_write",
    ),
}


@dataclass(kw_only=True)
class ExportedSpan:
    name: str
    trace_id: str
    span_id: str
    parent_id: str
    start: float
    end: float
    # Flat, under dotted names.
    attributes: JsonObject
    # Each one's name and attributes.
    events: list[tuple[str, JsonObject]] = field(default_factory=list)
    has_failed: bool = False
    status_message: str = ""
    has_dropped_some: bool = False
    # The name of the instrumentation, if the file has it.
    scope: str = ""


def read_span(span: ExportedSpan) -> Iterator[Record]:
    attributes = span.attributes
    if attributes.get("trialrun.role", "subject") != "subject":
        return
    kind = _kind(span)
    # Under pytest, trialrun's session is the whole run.
    sessions = () if "trialrun.run.id" in attributes else _SESSIONS
    agent = text(attributes, "gen_ai.agent.name", "agent.name", "agent_name")
    common: dict[str, Any] = {
        "conversation_id": text(attributes, "gen_ai.conversation.id", *sessions),
        "user_id": text(attributes, "user.id", "enduser.id", "traceloop.association.properties.user_id"),
        "trace_id": span.trace_id,
        "span_id": span.span_id,
        "parent_id": span.parent_id,
        "start": span.start,
        "end": span.end,
        "agent": agent or (span.name.removeprefix("invoke_agent ") if kind == "agent" else None),
        "error": _error(span),
    }
    try:
        if kind == "call":
            yield _model_call(span, ModelCall(**common))
        elif kind != "tool":
            yield Span(**common, is_run=kind in ("agent", "run"), hidden=_NO_CALLS if kind == "agent" else None)
        else:
            yield _tool_run(span, common)
    except UsageError as error:
        raise UnreadableError(f"in the span {span.span_id or span.name}, {error}", ModelCall(**common)) from None


def how_to_switch_content_on(scope: str, attributes: JsonObject) -> str:
    if "trialrun.role" in attributes or scope == "trialrun":
        return f"Set {_CAPTURE}=true, or use Tracer(otel=True, content=True)."
    if scope == "pydantic-ai" or "model_request_parameters" in attributes or "logfire.json_schema" in attributes:
        return "Give pydantic-ai InstrumentationSettings(include_content=True)."
    if scope.startswith("openinference") or (_is_openinference(attributes) and _KIND_NAMES[0] not in attributes):
        return _OPENINFERENCE
    if scope.startswith("com.anthropic.sdk") or "anthropic.message.stop_reason" in attributes:
        return _ANTHROPIC
    if scope == "litellm":
        return HOW_TO_UNMASK["redacted-by-litellm"]
    if any(key.startswith(("traceloop.", "llm.request.type", "gen_ai.is_streaming")) for key in attributes):
        return _OPENLLMETRY
    is_official = scope.endswith("_v2") or scope.startswith("opentelemetry.util.genai")
    return _OFFICIAL if is_official else f"{_OFFICIAL} For OpenLLMetry, {_OPENLLMETRY[0].lower()}{_OPENLLMETRY[1:]}"


def _kind(span: ExportedSpan) -> str:
    attributes = span.attributes
    # OpenInference calls a handoff of the Agents SDK a tool, beside the tool call that asked for it.
    if span.name.partition(" to ")[0] == "handoff" and "tool.name" not in attributes and _is_openinference(attributes):
        return "other"
    # It names a model, but does not run it.
    if span.name.startswith("anthropic.") and span.name.endswith(".count_tokens"):
        return "other"
    for name in _KIND_NAMES:
        if kind := _KINDS.get(as_text(attributes.get(name)).lower()):
            return kind
    if "gen_ai.tool.name" in attributes:
        return "tool"
    # What says that it is a model call may be among the attributes that it lost.
    if span.has_dropped_some and any(name.startswith(("llm.", "gen_ai.", "input.value")) for name in attributes):
        return "call"
    return "call" if any(name in attributes for name in _SIGNS_OF_A_CALL) else "other"


def _is_openinference(attributes: JsonObject) -> bool:
    return "openinference.span.kind" in attributes or "llm.input_messages.0.message.role" in attributes


def _error(span: ExportedSpan) -> str | None:
    if not span.has_failed and "error.type" not in span.attributes:
        return None
    raised = next((text(body, "exception.message") for name, body in span.events if name == "exception"), "")
    return span.status_message or raised or text(span.attributes, "error.type") or "It failed."


def _model_call(span: ExportedSpan, call: ModelCall) -> ModelCall:
    attributes = span.attributes
    reasons = parsed(first(attributes, "gen_ai.response.finish_reasons", "llm.finish_reason"))
    call.model = text(attributes, "gen_ai.request.model", "llm.model_name", "gen_ai.response.model")
    call.usage = Usage(*(count(attributes, f"trialrun.usage.{name}", *keys) for name, keys in _USAGE.items()))
    paid = () if "trialrun.role" in attributes else ("operation.cost", "gen_ai.usage.cost", "llm.cost.total")
    call.cost = amount(attributes, "trialrun.cost_usd", *paid)
    call.finish_reason = as_text(reasons[0] if isinstance(reasons, list) and reasons else reasons)
    call.response_id = text(attributes, "gen_ai.response.id")
    call.previous_response_id = text(attributes, "gen_ai.request.previous_response.id")
    # What is left is valid JSON, less whole parts. A table may have this flag as text or as a number.
    if text(attributes, "anthropic.content.truncated").lower() in ("true", "1"):
        return replace(call, hidden=_CUT_BY_ANTHROPIC)
    if (whole := openinference.with_bodies(call, attributes)) is not None:
        return whole
    try:
        exchange = _exchange(span)
    except CutShortError as error:
        return replace(
            call, hidden=f"the span of a model call lost part of {error}, so its tool calls are unknown. {_CUT}"
        )
    call.exchange = exchange or Exchange()
    if span.has_dropped_some and not (call.exchange.replies and _has_whole_messages(attributes)):
        call.hidden = f"the span of a model call lost some attributes, so its tool calls are unknown. {_CUT}"
    elif not (call.exchange.sent and call.exchange.replies) and not (call.error and not call.exchange.replies):
        lacking = "no reply" if call.exchange.sent else "no prompt" if call.exchange.replies else "no content"
        remedy = how_to_switch_content_on(span.scope, attributes)
        call.hidden = f"the span of a model call has {lacking}, so what was said and done is unknown. {remedy}"
    elif call.finish_reason.startswith("tool") and not any(each.tool_calls for each in call.exchange.got):
        call.exchange.incomplete[len(call.exchange.messages) - 1] = (
            f"it ended with {call.finish_reason!r} and lists none"
        )
    return call


def _has_whole_messages(attributes: JsonObject) -> bool:
    return "gen_ai.input.messages" in attributes and "gen_ai.output.messages" in attributes


def _exchange(span: ExportedSpan) -> Exchange | None:
    """Phoenix adds OpenInference's attributes to a span in the other dialect, and its copy is not whole."""
    exchange = gen_ai.read_messages(span.attributes, span.events)
    if exchange is not None and not exchange.messages and _is_openinference(span.attributes):
        return openinference.read_messages(span.attributes)
    return exchange


def _tool_run(span: ExportedSpan, common: dict[str, Any]) -> ToolRun:
    attributes = {name: value for name, value in span.attributes.items() if value != openinference.REDACTED}
    name = text(attributes, "gen_ai.tool.name", "tool.name", "traceloop.entity.name")
    given = first(attributes, "gen_ai.tool.call.arguments", "tool_arguments", "input.value", "traceloop.entity.input")
    result = first(attributes, "gen_ai.tool.call.result", "tool_response", "output.value", "traceloop.entity.output")
    args = parsed(given)
    if as_object(args).keys() == {"args", "kwargs"}:
        args = args["kwargs"]
    call = ToolCall(
        name or span.name.removeprefix("execute_tool "),
        args if isinstance(args, dict) else {} if args is None else {"input": args},
        id=text(attributes, "gen_ai.tool.call.id", "tool.id", "tool_call.id"),
        result=None if result is None else result_text(result),
    )
    remedy = how_to_switch_content_on(span.scope, attributes) if given is None else None
    return ToolRun(
        **common, call=call, hidden=remedy and f"the span of the tool {call.name!r} has no arguments. {remedy}"
    )
