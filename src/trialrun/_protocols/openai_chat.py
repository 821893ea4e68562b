"""OpenAI chat completions, and the many servers that copy it."""

from __future__ import annotations

from typing import Any

from trialrun._core.jsonish import (
    JsonObject,
    as_count,
    as_object,
    as_objects,
    as_text,
    count_at,
    first_object,
    present,
    to_json,
    without,
)
from trialrun._core.messages import Message, ToolCall, read_openai_message, read_openai_tool
from trialrun._core.usage import Usage
from trialrun._protocols.codec import (
    GAVE_UP,
    ChatCodec,
    Endpoint,
    Fields,
    Reply,
    Request,
    Sent,
    fragments,
    merged,
    with_accepted_ids,
)
from trialrun._protocols.payload import Payload, sse

_OFFERS = ("tools", "functions")
# Fields that some servers repeat in every chunk. All other strings in a delta are fragments to append.
_REPEATED = ("role", "id", "type", "name", "format")


class OpenAIChat(ChatCodec):
    name = "openai-chat"
    endpoints = (Endpoint("(?:/deployments/(?P<model>[^/]+))?/chat/completions", ("messages",)),)
    fields = Fields(
        conversation=("messages",),
        # The OpenAI Agents SDK adds a random cache key, and `store` below, only when the host is OpenAI's own.
        unmatched=("prompt_cache_key",),
        blocks=("content", "tool_calls"),
        call_ids=("tool_call_id",),
        calls=("tool_calls", "function_call"),
        tool_data=("arguments",),
        fragments=("content", "arguments", "reasoning", "reasoning_content", "refusal"),
        positions=("type", "index"),
        typed_once=("function",),
    )
    also_unmatched = ("store",)
    end_marker = b"[DONE]"

    def unnamed_model(self, sent: Sent) -> str:
        """A server that runs one model does not need its name."""
        return "default"

    def output_limit(self, body: JsonObject) -> int:
        limit = max(as_count(body.get("max_tokens")), as_count(body.get("max_completion_tokens")))
        return limit * (as_count(body.get("n")) or 1)

    def read_request(self, body: JsonObject) -> Request:
        return Request(
            as_text(body.get("model")),
            [read_openai_message(message) for message in as_objects(body.get("messages"))],
            [read_openai_tool(tool) for field in _OFFERS if field in body for tool in as_objects(body[field])],
            without(body, "model", "messages", *_OFFERS),
            stream=bool(body.get("stream")),
        )

    def write_request(self, request: Request) -> JsonObject:
        output = request.output
        body = present(
            model=request.model,
            messages=[self._write_message(message) for message in with_accepted_ids(request.messages, self.name)],
            tools=[{"type": "function", "function": vars(tool)} for tool in request.tools] or None,
            temperature=request.temperature,
            max_tokens=request.max_tokens,
            response_format=output and {"type": "json_schema", "json_schema": vars(output)},
            stream=request.stream or None,
        )
        body = merged(body, request.params)
        # OpenAI's reasoning models refuse the older name, and many compatible servers know no other.
        if request.is_first_party and request.max_tokens is not None:
            return {"max_completion_tokens" if name == "max_tokens" else name: value for name, value in body.items()}
        return body

    def is_reply(self, body: JsonObject) -> bool:
        return body.get("choices") not in (None, [])

    def error_in(self, body: JsonObject) -> object:
        choice = first_object(body.get("choices"))
        gave_up = choice.get("finish_reason") == "error" or body.get("status") == "failed"
        return super().error_in(body) or choice.get("error") or (GAVE_UP if gave_up else None)

    def read_reply(self, body: JsonObject) -> Reply:
        choice = first_object(body.get("choices"))
        said = as_object(choice.get("message"))
        raw = {name: value for name, value in said.items() if value is not None and name != "annotations"}
        message = read_openai_message({**raw, "role": "assistant"})
        reason = "content_filter" if raw.get("refusal") else as_text(choice.get("finish_reason"))
        if message.tool_calls and reason not in ("length", "content_filter"):
            reason = "tool_calls"
        usage = as_object(body.get("usage")) or as_object(as_object(body.get("x_groq")).get("usage"))
        return Reply(
            message,
            reason or "stop",
            _read_usage(usage),
            as_text(body.get("model")),
            as_text(body.get("id")),
            is_local=body.get("system_fingerprint") == "fp_ollama",
        )

    def write_reply(self, reply: Reply, request: Request) -> Payload:
        envelope = {"id": f"chatcmpl-{reply.id}", "created": 0, "model": reply.model}
        usage = _write_usage(reply.usage or Usage())
        if request.stream:
            return _write_stream(envelope, reply, usage, as_object(request.params.get("stream_options")))
        message = self._write_message(reply.message) | present(reasoning_content=reply.message.reasoning or None)
        choice = {"index": 0, "message": message, "finish_reason": reply.finish_reason, "logprobs": None}
        return Payload("json", {**envelope, "object": "chat.completion", "choices": [choice], "usage": usage})

    def join_stream(self, events: list[Any]) -> JsonObject | None:
        body: JsonObject = {}
        message: JsonObject = {}
        reason = None
        for chunk in as_objects(events):
            body |= {name: value for name, value in chunk.items() if value}
            for choice in as_objects(chunk.get("choices")):
                if not choice.get("index"):
                    _append_delta(message, as_object(choice.get("delta")))
                    reason = choice.get("finish_reason") or reason
        if not reason and not ("[DONE]" in events and "choices" in body):
            return None
        for call in as_objects(message.get("tool_calls")):
            call.pop("index", None)
        return body | {"choices": [{"index": 0, "message": message, "finish_reason": reason}]}

    def _write_message(self, message: Message) -> JsonObject:
        if self.name in message._verbatim:
            return _sendable(as_object(message._verbatim[self.name]))
        if message.role == "tool":
            return {"role": "tool", "tool_call_id": message.tool_call_id, "content": message.text}
        if message.tool_calls:
            calls = [_write_call(call) for call in message.tool_calls]
            return {"role": message.role, "content": message.text or None, "tool_calls": calls}
        return {"role": message.role, "content": message.text}


def _sendable(raw: JsonObject) -> JsonObject:
    """Replies come with an empty list of calls, or with neither calls nor content. Both are refused in a request."""
    if raw.get("role") != "assistant" or raw.get("tool_calls") or raw.get("function_call") or raw.get("audio"):
        return raw
    return without(raw, "tool_calls") | {"content": raw.get("content") or ""}


def _write_call(call: ToolCall) -> JsonObject:
    return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": to_json(call.args)}}


def _read_usage(usage: JsonObject) -> Usage | None:
    if not usage:
        return None
    input_tokens = as_count(usage.get("prompt_tokens"))
    output_tokens = as_count(usage.get("completion_tokens"))
    # Gemini's and xAI's compatible endpoints bill reasoning but count it only in the total.
    uncounted = max(count_at(usage, "total_tokens") - input_tokens - output_tokens, 0)
    return Usage(
        input_tokens,
        output_tokens + uncounted,
        count_at(usage, "prompt_tokens_details", "cached_tokens") or count_at(usage, "prompt_cache_hit_tokens"),
        count_at(usage, "completion_tokens_details", "reasoning_tokens") or uncounted,
        count_at(usage, "prompt_tokens_details", "cache_write_tokens"),
    )


def _write_usage(usage: Usage) -> JsonObject:
    return {
        "prompt_tokens": usage.input_tokens,
        "completion_tokens": usage.output_tokens,
        "total_tokens": usage.input_tokens + usage.output_tokens,
        "prompt_tokens_details": {"cached_tokens": usage.cached_tokens, "cache_write_tokens": usage.cache_write_tokens},
        "completion_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
    }


def _write_stream(envelope: JsonObject, reply: Reply, usage: JsonObject, options: JsonObject) -> Payload:
    deltas: list[JsonObject] = [{"role": "assistant", "content": ""}]
    deltas += [{"reasoning_content": piece} for piece in fragments(reply.message.reasoning)]
    deltas += [{"content": piece} for piece in fragments(reply.message.text)]
    deltas += [{"tool_calls": [{"index": n, **_write_call(call)}]} for n, call in enumerate(reply.message.tool_calls)]
    choices: list[JsonObject] = [{"index": 0, "delta": delta, "finish_reason": None} for delta in deltas]
    choices.append({"index": 0, "delta": {}, "finish_reason": reply.finish_reason})
    envelope = {**envelope, "object": "chat.completion.chunk"}
    chunks = [{**envelope, "choices": [choice]} for choice in choices]
    if options.get("include_usage"):
        chunks.append({**envelope, "choices": [], "usage": usage})
    return Payload("sse", [*sse(chunks).data, {"text": "[DONE]"}])


def _append_delta(whole: JsonObject, delta: JsonObject) -> None:
    for name, piece in delta.items():
        held = whole.get(name)
        if isinstance(piece, list) and name == "content":
            piece = "".join(as_text(part.get("text")) for part in as_objects(piece))
        if isinstance(piece, dict):
            whole[name] = as_object(held)
            _append_delta(whole[name], piece)
        elif isinstance(piece, list):
            whole[name] = as_objects(held)
            for item in as_objects(piece):
                _append_delta(_continued_item(whole[name], item), item)
        elif isinstance(piece, str) and isinstance(held, str):
            if not (name in _REPEATED and held and (piece == held or name != "name")):
                whole[name] = held + piece
        elif piece is not None:
            whole[name] = piece


def _continued_item(items: list[JsonObject], delta: JsonObject) -> JsonObject:
    """The list item that a delta extends. Some servers give every tool call index 0, or none, and only a new id."""
    for item in reversed(items):
        if item.get("index") == delta.get("index"):
            new_id = delta.get("id") and item.get("id") and delta["id"] != item["id"]
            starts_call = as_object(delta.get("function")).get("name")
            if not (starts_call and (new_id or ("index" not in delta and not delta.get("id")))):
                return item
            break
    items.append({})
    return items[-1]
