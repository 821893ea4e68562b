"""Gemini's generateContent. The model and the choice to stream are in the path, and move into the body."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Any

from trialrun._core.images import images_in
from trialrun._core.jsonish import (
    JsonObject,
    as_count,
    as_object,
    as_objects,
    as_text,
    first_object,
    present,
    to_json,
    without,
)
from trialrun._core.messages import Message, Tool
from trialrun._core.usage import Usage
from trialrun._protocols.codec import (
    GAVE_UP,
    MODEL_IN_PATH,
    ChatCodec,
    Endpoint,
    Fields,
    Reply,
    Request,
    Sent,
    fragments,
    image_url,
    merged,
    split_data_url,
    system_text,
)
from trialrun._protocols.endings import DOUBT, FURTHER_CHOICES, GARBLED_STREAM, unlisted, why_empty, why_incomplete
from trialrun._protocols.gemini_tools import calls_in_metadata, read_calls, unknown_field
from trialrun._protocols.images import (
    is_moved_images,
    media_parts,
    portable_image,
    with_images_back,
    with_images_moved,
)
from trialrun._protocols.payload import Payload, sse

_NAME = "gemini"
_FILTERED = (
    *("SAFETY", "RECITATION", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "MODEL_ARMOR", "ESCALATION"),
    *("IMAGE_SAFETY", "IMAGE_RECITATION", "IMAGE_PROHIBITED_CONTENT"),
)
_FINISH_REASONS = {"STOP": "stop", "MAX_TOKENS": "length", "CONTINUATION": "length"} | dict.fromkeys(
    _FILTERED, "content_filter"
)
# These say nothing of the model: the server's reply was broken, the request was, or the account is barred.
_FAILURES = {"MALFORMED_RESPONSE": 500, "MISSING_THOUGHT_SIGNATURE": 400, "PUP_LIMITED_DISABLED": 403}
_METADATA = ("groundingMetadata", "urlContextMetadata")
# Google's stand-in for calls that Gemini did not make: "skip_thought_signature_validator", in base64.
_NO_SIGNATURE = "c2tpcF90aG91Z2h0X3NpZ25hdHVyZV92YWxpZGF0b3I="
_ERROR_STATUSES = {400: "INVALID_ARGUMENT", 401: "UNAUTHENTICATED", 429: "RESOURCE_EXHAUSTED", 503: "UNAVAILABLE"}
# The one-field objects in which SDKs wrap a tool's result, since the API insists on an object.
_RESULT_WRAPPERS = ("output", "result", "return_value", "content", "error")
# Gemini 3 was the first to take images inside a function's response.
_TAKES_IMAGES_IN_RESULTS = r"gemini-(?![12]\b)\d"
_IMAGES_IN_RESULTS = ("image/png", "image/jpeg", "image/webp")


class Gemini(ChatCodec):
    name = _NAME
    endpoints = (Endpoint(MODEL_IN_PATH + "(?:generateContent|(?P<stream>streamGenerateContent))", ("contents",)),)
    token_count_path = ":countTokens"
    system_fields = ("systemInstruction", "system_instruction")
    fields = Fields(
        conversation=("contents",),
        blocks=("parts",),
        calls=("functionCall", "functionResponse", "function_call", "function_response"),
        tool_data=("args", "functionResponse"),
        fragments=("text",),
        positions=("index", "thought"),
    )
    reply_fields = ("candidates", "promptFeedback")

    def full_body(self, sent: Sent) -> JsonObject | None:
        body = super().full_body(sent)
        if body is None or not sent.in_path.get("stream"):
            return body
        return body | ({"stream": True} if "alt=sse" in sent.url.partition("?")[2] else {"stream": True, "alt": "json"})

    def output_limit(self, body: JsonObject) -> int:
        config = as_object(_field(body, "generationConfig"))
        return as_count(_field(config, "maxOutputTokens")) * (as_count(_field(config, "candidateCount")) or 1)

    def with_system(self, body: JsonObject, text: str) -> JsonObject:
        return body | {"systemInstruction": {"parts": [{"text": text}]}}

    def answered_call(self, item: JsonObject) -> str | None:
        result = as_object(_field(item, "functionResponse"))
        return as_text(result.get("id")) or as_text(result.get("name")) or None

    def read_request(self, body: JsonObject) -> Request:
        system = _text(_parts(_field(body, "systemInstruction")))
        messages = [Message("system", system)] if system else []
        for content in _objects(body.get("contents")):
            messages += _read_content(content)
        return Request(
            as_text(body.get("model")),
            with_images_back(messages),
            [tool for group in _objects(body.get("tools")) for tool in _read_tools(group)],
            without(body, "model", "contents", "tools", "systemInstruction", "system_instruction"),
            stream=bool(body.get("stream")),
        )

    def write_request(self, request: Request) -> JsonObject:
        contents: list[JsonObject] = []
        names: dict[str, str] = {}
        for message in with_images_moved(request.messages, lambda message: _takes_images(request.model, message)):
            names |= {call.id: call.name for call in message.tool_calls}
            role = "model" if message.role == "assistant" else "user"
            parts = [] if message.role == "system" else _write_parts(message, names)
            if role == "model" and message.tool_calls and _NAME not in message._verbatim:
                # A turn whose first call is unsigned is refused.
                parts[-len(message.tool_calls)]["thoughtSignature"] = _NO_SIGNATURE
            # A turn of results may hold nothing else, where the model takes no images in them.
            if contents and contents[-1]["role"] == role and not (message.images and is_moved_images(message)):
                contents[-1]["parts"] = contents[-1]["parts"] + parts
            elif parts:
                contents.append({"role": role, "parts": parts})
        system = system_text(request.messages)
        tools = [
            {"name": tool.name, "description": tool.description, "parametersJsonSchema": tool.parameters}
            for tool in request.tools
        ]
        config = present(
            temperature=request.temperature,
            maxOutputTokens=request.max_tokens,
            responseMimeType=request.output and "application/json",
            responseJsonSchema=request.output and request.output.schema,
        )
        body = present(
            model=request.model,
            systemInstruction=system and {"parts": [{"text": system}]},
            contents=contents,
            tools=[{"functionDeclarations": tools}] if tools else None,
            generationConfig=config or None,
            stream=request.stream or None,
        )
        return merged(body, request.params)

    def is_whole_reply(self, body: JsonObject) -> bool:
        """A stream's pieces look like whole replies, and joining serves for both."""
        return False

    def error_in(self, body: JsonObject) -> object:
        reason = str(first_object(body.get("candidates")).get("finishReason"))
        failure = {"code": _FAILURES[reason], "message": f"{GAVE_UP} ({reason})"} if reason in _FAILURES else None
        return super().error_in(body) or failure

    def read_reply(self, body: JsonObject) -> Reply:
        candidate = first_object(candidates := body.get("candidates"))
        parts = _objects(given := as_object(candidate.get("content")).get("parts"))
        message = _read_model_turn(parts)
        asks_for_tools = message.tool_calls and any(not call._is_hosted for call in message.tool_calls)
        if "groundingMetadata" in candidate or "urlContextMetadata" in candidate:
            used = calls_in_metadata(candidate, message.tool_calls)
            message = replace(message, tool_calls=[*used, *message.tool_calls])
        reason = str(candidate.get("finishReason") or "STOP")
        reason = "content_filter" if _blocked(body) else _FINISH_REASONS.get(reason) or reason.lower()
        usage = _read_usage(as_object(body.get("usageMetadata")))
        is_empty = not message.text and not any(_holds_data(part) for part in parts)
        return Reply(
            message,
            "tool_calls" if asks_for_tools and reason == "stop" else reason,
            usage,
            as_text(body.get("modelVersion")),
            as_text(body.get("responseId")),
            incomplete=why_incomplete(reason, message)
            or (FURTHER_CHOICES if candidates and candidates != [candidate] else None)
            or unknown_field(parts)
            or (None if parts in (given, [given]) else unlisted(given, parts))
            or (why_empty(reason, usage, silence=2) if is_empty else None),
        )

    def write_reply(self, reply: Reply, request: Request) -> Payload:
        message = reply.message
        parts = _write_parts(message, {}) or [{"text": ""}]
        if message.reasoning and _NAME not in message._verbatim:
            parts = [{"text": message.reasoning, "thought": True}, *parts]
        reason = {"length": "MAX_TOKENS", "content_filter": "SAFETY"}.get(reply.finish_reason, "STOP")

        def chunk(parts: list[JsonObject], last: bool) -> JsonObject:
            content = {"role": "model", "parts": parts}
            return present(
                candidates=[present(content=content, index=0, finishReason=reason if last else None)],
                usageMetadata=_write_usage(reply.usage or Usage()) if last else None,
                modelVersion=reply.model,
                responseId=reply.id,
            )

        if not request.stream:
            return Payload("json", chunk(parts, last=True))
        pieces = [piece for part in parts for piece in _split_part(part)]
        chunks = [chunk([piece], last=position == len(pieces)) for position, piece in enumerate(pieces, 1)]
        return Payload("json", chunks) if request.params.get("alt") == "json" else sse(chunks)

    def join_stream(self, events: list[Any]) -> JsonObject | None:
        body: JsonObject = {}
        parts: list[JsonObject] = []
        reason = None
        metadata: dict[str, JsonObject] = {}
        for chunk in as_objects(events):
            body |= chunk
            for candidate in as_objects(chunk.get("candidates")):
                if candidate.get("index"):
                    body[DOUBT] = FURTHER_CHOICES
                    continue
                given = as_object(candidate.get("content")).get("parts")
                if isinstance(given, list) and given != as_objects(given):
                    body[DOUBT] = GARBLED_STREAM
                parts += _objects(given)
                reason = candidate.get("finishReason") or reason
                for name in _METADATA:
                    if found := as_object(candidate.get(name)):
                        metadata[name] = metadata.get(name, {}) | found
        if not reason and not _blocked(body):
            return None
        content = {"role": "model", "parts": parts}
        return body | {"candidates": [{"content": content, "finishReason": reason, **metadata}]}

    def write_error(self, status: int, message: str) -> JsonObject:
        return {"error": {"code": status, "message": message, "status": _ERROR_STATUSES.get(status, "UNKNOWN")}}


def _field(mapping: JsonObject, camel_case: str) -> object:
    """The API takes each field in camelCase or snake_case, and SDKs use both."""
    if camel_case in mapping:
        return mapping[camel_case]
    return mapping.get(re.sub("[A-Z]", lambda capital: f"_{capital[0].lower()}", camel_case))


def _objects(value: object) -> list[JsonObject]:
    """The API takes a single object wherever it takes a list."""
    return [value] if isinstance(value, dict) else as_objects(value)


def _parts(content: object) -> list[JsonObject]:
    return _objects(as_object(content).get("parts"))


def _text(parts: list[JsonObject], *, thoughts: bool = False) -> str:
    return "".join(as_text(part.get("text")) for part in parts if bool(part.get("thought")) == thoughts)


def _holds_data(part: JsonObject) -> bool:
    return any(without(part, "text", "thought", "thoughtSignature").values())


def _blocked(body: JsonObject) -> bool:
    return bool(as_object(body.get("promptFeedback")).get("blockReason"))


def _read_tools(group: JsonObject) -> list[Tool]:
    """Any other field of the group switches on the built-in tool of that name."""
    built_in = present(**without(group, "functionDeclarations", "function_declarations"))
    return [Tool(name) for name in built_in] + [
        Tool(
            as_text(tool.get("name")),
            as_text(tool.get("description")),
            as_object(_field(tool, "parametersJsonSchema") or tool.get("parameters")),
        )
        for tool in _objects(_field(group, "functionDeclarations"))
    ]


def _read_content(content: JsonObject) -> list[Message]:
    parts = _parts(content)
    if content.get("role") == "model":
        return [_read_model_turn(parts)]
    messages = [_read_result(part) for part in parts if _field(part, "functionResponse")]
    said = [part for part in parts if not _field(part, "functionResponse")]
    if said or not messages:
        attachments = [part for part in said if "text" not in part]
        messages.append(Message("user", _text(said), _attachments=attachments, _verbatim={_NAME: said}))
    return messages


def _read_result(part: JsonObject) -> Message:
    result = as_object(_field(part, "functionResponse"))
    response = as_object(result.get("response"))
    wrapper = next(iter(response)) if len(response) == 1 else None
    value = response[wrapper] if wrapper in _RESULT_WRAPPERS else response
    return Message(
        "tool",
        value if isinstance(value, str) else to_json(value),
        tool_call_id=as_text(result.get("id")),
        _tool_name=as_text(result.get("name")),
        images=images_in(_objects(result["parts"])) if "parts" in result else [],
        _is_error=wrapper == "error",
        _verbatim={_NAME: [part]},
    )


def _read_model_turn(parts: list[JsonObject]) -> Message:
    calls = read_calls(parts)
    drawn = []
    for part in parts:
        # A model that draws also shows its drafts, as thoughts.
        if "text" not in part and "functionCall" not in part and not part.get("thought"):
            drawn += images_in([part])
    reasoning = _text(parts, thoughts=True)
    return Message("assistant", _text(parts), calls, reasoning=reasoning, images=drawn, _verbatim={_NAME: parts})


def _takes_images(model: str, message: Message) -> bool:
    if message.role != "tool" or _NAME in message._verbatim:
        return message.role != "system"
    is_inline = all(image._base64 and image.mime_type in _IMAGES_IN_RESULTS for image in message.images)
    return is_inline and re.search(_TAKES_IMAGES_IN_RESULTS, model) is not None


def _write_parts(message: Message, tool_names: dict[str, str]) -> list[JsonObject]:
    if _NAME in message._verbatim:
        return as_objects(message._verbatim[_NAME])
    if message.role == "tool":
        name = message._tool_name or tool_names.get(message.tool_call_id, "")
        response = {"error" if message._is_error else "output": message.text}
        images = [_write_attachment(image._part) for image in message.images] if message.images else None
        result = present(id=message.tool_call_id or None, name=name, response=response, parts=images)
        return [{"functionResponse": result}]
    return [
        *([{"text": message.text}] if message.text else []),
        *map(_write_attachment, media_parts(message) if message.images else message._attachments),
        *({"functionCall": present(id=c.id or None, name=c.name, args=c.args)} for c in message.tool_calls),
    ]


def _write_attachment(part: JsonObject) -> JsonObject:
    url = image_url(part)
    # Gemini's own parts have no type.
    if url is None and "type" in part and (image := portable_image(part)):
        url = image._address
    if url is None:
        return part
    if inline := split_data_url(url):
        return {"inlineData": {"mimeType": inline[0], "data": inline[1]}}
    return {"fileData": {"fileUri": url}}


def _split_part(part: JsonObject) -> list[JsonObject]:
    return [{**part, "text": piece} for piece in fragments(as_text(part.get("text")))] or [part]


def _read_usage(usage: JsonObject) -> Usage | None:
    if not usage:
        return None
    thoughts = as_count(usage.get("thoughtsTokenCount"))
    return Usage(
        as_count(usage.get("promptTokenCount")) + as_count(usage.get("toolUsePromptTokenCount")),
        as_count(usage.get("candidatesTokenCount")) + thoughts,
        as_count(usage.get("cachedContentTokenCount")),
        thoughts,
    )


def _write_usage(usage: Usage) -> JsonObject:
    return {
        "promptTokenCount": usage.input_tokens,
        "cachedContentTokenCount": usage.cached_tokens,
        "candidatesTokenCount": usage.output_tokens - usage.reasoning_tokens,
        "thoughtsTokenCount": usage.reasoning_tokens,
        "totalTokenCount": usage.input_tokens + usage.output_tokens,
    }
