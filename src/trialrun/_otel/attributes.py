"""What spans say of calls and tools, by OpenTelemetry's GenAI conventions.

docs/reference/opentelemetry.md lists the names.
"""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from typing import Any

from trialrun._core.calls import Call
from trialrun._core.images import summary_part
from trialrun._core.jsonish import JsonObject, as_object, as_text, present, to_json, to_utf8
from trialrun._core.messages import Message
from trialrun._core.redaction import redact, redact_json

CONTENT_VARIABLE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
CONVERSATION = "gen_ai.conversation.id"
# By the first word of a codec's name. The conventions name a compatible server after the API that it copies.
_PROVIDERS = {"gemini": "gcp.gen_ai", "vertex": "gcp.vertex_ai", "bedrock": "aws.bedrock", "http": "unknown"}
_SETTINGS = {
    "temperature": ("temperature",),
    "top_p": ("top_p", "topP"),
    "seed": ("seed",),
    "max_tokens": ("max_tokens", "max_completion_tokens", "max_output_tokens", "maxOutputTokens", "maxTokens"),
}
_SETTINGS_HOLDERS = ("generationConfig", "inferenceConfig", "options")


class Json(str):
    """Data whose texts are already redacted. A pattern run over the whole could match its punctuation and break it."""

    @staticmethod
    def of(redacted: object) -> Json:
        return Json(to_json(redacted))


def wants_content() -> bool:
    """Official instrumentations take `true`, or in later releases the name of the signal that is to carry it."""
    return os.environ.get(CONTENT_VARIABLE, "").strip().lower() in ("true", "span_only", "span_and_event")


def safe_text(text: str) -> str:
    """Protobuf refuses a lone surrogate, and the whole batch with it."""
    return to_utf8(text if isinstance(text, Json) else redact(text)).decode()


def safe(attributes: Mapping[str, object]) -> dict[str, Any]:
    """Everything that is sent passes through here or `safe_text`."""
    return {name: _safe_value(value) for name, value in attributes.items() if value is not None}


def _safe_value(value: object) -> object:
    if isinstance(value, list):
        return list(map(_safe_value, value))
    if isinstance(value, bool | float) or (isinstance(value, int) and abs(value) < 2**63):
        return value
    return safe_text(value if isinstance(value, str) else str(value))


def from_users_data(value: object) -> object:
    """Whatever a user put in a step's record, as a value that an attribute can hold."""
    import pydantic_core

    if value is None or isinstance(value, str | bool | int | float):
        return redact_json(value) if isinstance(value, int) else value
    try:
        return Json.of(redact_json(json.loads(pydantic_core.to_json(value, fallback=repr, inf_nan_mode="strings"))))
    except ValueError:
        return repr(value)


def operation(call: Call) -> str | None:
    """The conventions have no name for a call that trialrun cannot read, such as one for speech."""
    return {"chat": "chat", "embedding": "embeddings"}.get(call._kind)


def of_call(call: Call, body: JsonObject) -> JsonObject:
    protocol = call._protocol.partition("-")[0] or "unknown"
    return {
        "gen_ai.operation.name": operation(call),
        "gen_ai.provider.name": _PROVIDERS.get(protocol, protocol),
        "gen_ai.request.model": call.model,
        "gen_ai.request.stream": body.get("stream") is True or None,
        **_settings(body),
        "gen_ai.request.previous_response.id": as_text(body.get("previous_response_id")) or None,
        "gen_ai.response.id": call._response_id or None,
        "gen_ai.response.finish_reasons": [call.finish_reason] if call.finish_reason else None,
        "gen_ai.agent.name": call._agent if call._role == "subject" else None,
        "trialrun.role": call._role,
        "trialrun.source": call._source,
        "trialrun.swapped_from": call._swapped_from,
        "trialrun.incomplete": bool(call._abandoned or call._incomplete) or None,
        "trialrun.recorded_ms": call.ms if call.replayed else None,
        "trialrun.cost_usd": None if call._source == "mocked" else call.cost,
        **_usage(call),
    }


def _settings(body: JsonObject) -> JsonObject:
    """Only numbers, as any other field of a request may hold content or a key."""
    given = body | {name: item for holder in _SETTINGS_HOLDERS for name, item in as_object(body.get(holder)).items()}
    return {
        f"gen_ai.request.{ours}": float(given[theirs]) if ours in ("temperature", "top_p") else given[theirs]
        for ours, names in _SETTINGS.items()
        for theirs in names
        if type(given.get(theirs)) in (int, float)
    }


def _usage(call: Call) -> JsonObject:
    """Backends put a price on `gen_ai.usage.*`, so only a live call has those."""
    usage = call.usage
    own = {f"trialrun.usage.{name}": count for name, count in usage._to_json().items() if count}
    if not own or call._source == "mocked":
        return own
    if call.replayed:
        # Phoenix and Langfuse show these counts. The first prices them by `llm.model_name`, whatever cost it is given.
        return own | {
            "llm.token_count.prompt": usage.input_tokens,
            "llm.token_count.completion": usage.output_tokens,
            "llm.token_count.total": usage.input_tokens + usage.output_tokens,
            "llm.model_name": "replayed",
            "llm.cost.total": 0.0,
            "langfuse.observation.cost_details": Json.of({"total": 0}),
        }
    return own | {
        "gen_ai.usage.input_tokens": usage.input_tokens,
        "gen_ai.usage.output_tokens": usage.output_tokens,
        "gen_ai.usage.cache_read.input_tokens": usage.cached_tokens or None,
        "gen_ai.usage.cache_creation.input_tokens": usage.cache_write_tokens or None,
        "gen_ai.usage.reasoning.output_tokens": usage.reasoning_tokens or None,
    }


def content_of(call: Call) -> JsonObject:
    if call._kind == "opaque":
        return {}
    reply = _message(call.reply) | {"finish_reason": redact(call.finish_reason)}
    tools = [
        {"type": "function", **{name: redact_json(item, numbers=False) for name, item in tool._declaration().items()}}
        for tool in call.tools
    ]
    return {
        "gen_ai.input.messages": Json.of(list(map(_message, call.messages))),
        "gen_ai.output.messages": Json.of([reply]) if call.error is None and call._kind == "chat" else None,
        "gen_ai.tool.definitions": Json.of(tools) if tools else None,
    }


def _message(message: Message) -> JsonObject:
    parts = [_part("reasoning", content=message.reasoning)] if message.reasoning else []
    if message.role == "tool":
        failed = message._is_error or None
        parts.append(
            _part("tool_call_response", id=message.tool_call_id or None, response=message.text, is_error=failed)
        )
    elif message.text:
        parts.append(_part("text", content=message.text))
    parts += [redact_json(summary_part(image)) for image in message.images]
    parts += [
        _part("tool_call", id=call.id or None, name=call.name, arguments=call.args) for call in message.tool_calls
    ]
    return present(role=message.role, parts=parts, name=redact(message._tool_name) or None)


def _part(kind: str, **fields: object) -> JsonObject:
    return {"type": kind} | {name: redact_json(value) for name, value in present(**fields).items()}


def of_tool(name: object, call_id: str) -> JsonObject:
    return {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name, "gen_ai.tool.call.id": call_id or None}


def content_of_tool(arguments: object, result: object) -> JsonObject:
    return {
        "gen_ai.tool.call.arguments": from_users_data(arguments),
        "gen_ai.tool.call.result": from_users_data(result),
    }
