"""Reading Bedrock's Converse. A block is an object with one field, whose name says what it holds."""

from __future__ import annotations

from trialrun._core.jsonish import JsonObject, as_count, as_object, as_objects, as_text, present, to_json, without
from trialrun._core.messages import Message, Tool, ToolCall, read_tool_call
from trialrun._core.usage import Usage
from trialrun._protocols.codec import Reply, Request
from trialrun._protocols.endings import SYNONYMS, unknown_part, unlisted, why_empty, why_incomplete
from trialrun._protocols.hosted import exit_error, ran
from trialrun._protocols.images import with_images_back

NAME = "bedrock-converse"
# What `Model` writes where Bedrock refuses to be given nothing. They are part of users' cassette keys, and are left out
# in reading, so that a trace is the same on every provider.
NO_MESSAGE: JsonObject = {"text": "[No message.]"}
NO_OUTPUT: JsonObject = {"text": "[No output.]"}
NO_TOOL: JsonObject = {
    "toolSpec": {
        "name": "no_tools",
        "description": "No tools are available now. Never call this: answer in text.",
        "inputSchema": {"json": {"type": "object", "properties": {}}},
    }
}
_FINISH_REASONS = {"end_turn": "stop", "stop_sequence": "stop", "tool_use": "tool_calls"} | SYNONYMS
_MEDIA = ("image", "document", "video", "audio")
# What a `Message` holds in another way than as an attachment, or has no use for.
_READ = ("text", "citationsContent", "reasoningContent", "toolUse", "toolResult", "json", "cachePoint")
_TOOL_CHANGES = ("toolAddition", "toolRemoval")
_KNOWN = (*_READ, *_MEDIA, *_TOOL_CHANGES, "guardContent", "searchResult")


def read_request(body: JsonObject) -> Request:
    system = "\n\n".join(filter(None, map(_text_of, as_objects(body.get("system")))))
    messages = [Message("system", system)] if system else []
    for turn in as_objects(body.get("messages")):
        if turn.get("content") != [NO_MESSAGE]:
            messages += read_turn(turn)
    config = as_object(body.get("toolConfig"))
    # Anthropic's own tools, such as `computer`, are offered among the fields that Bedrock passes on unread.
    listed = as_objects(config.get("tools")) + as_objects(
        as_object(body.get("additionalModelRequestFields")).get("tools")
    )
    tools = [_read_tool(tool) for tool in listed if tool.keys() != {"cachePoint"} and tool != NO_TOOL]
    params = without(body, "model", "system", "messages", "toolConfig")
    params |= present(toolConfig=without(config, "tools") or None)
    if ":prompt/" in (model := as_text(body.get("model"))):
        # Under the name that OpenAI's has, it tells a trace that the model may have tools which the request lacks.
        params["prompt"] = model
    return Request(model, with_images_back(messages), tools, params, stream=bool(body.get("stream")))


def read_turn(turn: JsonObject) -> list[Message]:
    """The messages in one turn: a user's turn may carry several tool results as well as text."""
    blocks = as_objects(turn.get("content"))
    if turn.get("role") == "assistant":
        return [_read_assistant(blocks)]
    messages = [_read_result(block) for block in blocks if "toolResult" in block]
    said = [block for block in blocks if "toolResult" not in block and block != NO_MESSAGE]
    if not messages or any(block.keys() != {"cachePoint"} for block in said):
        role = "system" if turn.get("role") == "system" else "user"
        messages.append(Message(role, _text(said), _attachments=_attachments(said), _verbatim={NAME: said}))
    return messages


def read_reply(body: JsonObject) -> Reply:
    output = as_object(body.get("output"))
    blocks = as_objects(content := as_object(output.get("message")).get("content"))
    said = str(body.get("stopReason") or "stop")
    reason, message, usage = _FINISH_REASONS.get(said, said), _read_assistant(blocks), _read_usage(body.get("usage"))
    routed_to = as_object(as_object(body.get("trace")).get("promptRouter")).get("invokedModelId")
    incomplete = (
        why_incomplete(reason, message)
        or next((unknown_part(kind) for kind in output if kind != "message"), None)
        or _hidden_call(blocks, message)
        or unlisted(content, blocks)
        or (None if blocks else why_empty(reason, usage))
    )
    return Reply(message, reason, usage, as_text(routed_to), incomplete=incomplete)


def _read_tool(tool: JsonObject) -> Tool:
    spec = as_object(tool.get("toolSpec") or tool.get("systemTool")) or tool
    schema = as_object(spec.get("inputSchema")).get("json") or spec.get("input_schema")
    name = as_text(spec.get("name")) or as_text(spec.get("type")) or next(iter(tool), "")
    return Tool(name, as_text(spec.get("description")), as_object(schema))


def _read_assistant(blocks: list[JsonObject]) -> Message:
    results = [as_object(block["toolResult"]) for block in blocks if "toolResult" in block]
    thoughts = [as_object(as_object(block.get("reasoningContent")).get("reasoningText")) for block in blocks]
    return Message(
        "assistant",
        _text(blocks),
        [_read_call(as_object(block["toolUse"]), results) for block in blocks if block.get("toolUse") is not None],
        reasoning="\n\n".join(filter(None, (as_text(thought.get("text")) for thought in thoughts))),
        _attachments=_attachments(blocks),
        _verbatim={NAME: blocks},
    )


def _read_call(use: JsonObject, results: list[JsonObject]) -> ToolCall:
    """A system tool's result is a later block of the same turn."""
    call = read_tool_call(use.get("name"), use.get("input"), use.get("toolUseId"))
    result = next((each for each in results if each.get("toolUseId") == call.id), None)
    if result is None:
        return ran(call) if use.get("type") == "server_tool_use" else call
    content = as_objects(result.get("content"))
    output, details = _result_text(content), as_object(content[0].get("json") if content else None)
    failed = exit_error({"stderr": details.get("stdErr")}, details.get("exitCode"))
    if not failed and (result.get("status") == "error" or details.get("isError") is True):
        failed = output or "The tool reported an error."
    return ran(call, output, failed)


def _read_result(block: JsonObject) -> Message:
    result = as_object(block["toolResult"])
    content = as_objects(result.get("content"))
    return Message(
        "tool",
        "" if content == [NO_OUTPUT] else _result_text(content),
        tool_call_id=as_text(result.get("toolUseId")),
        _is_error=result.get("status") == "error",
        _attachments=_attachments([part for part in content if "searchResult" not in part]),
        _verbatim={NAME: [block]},
    )


def _hidden_call(blocks: list[JsonObject], message: Message) -> str | None:
    """Why these blocks may hold a call that is not read."""
    ids = [call.id for call in message.tool_calls]
    for block in blocks:
        if unknown := next((kind for kind in block if kind not in _KNOWN and block[kind] is not None), None):
            return unknown_part(unknown)
        if block.get("toolResult") is not None and as_object(block["toolResult"]).get("toolUseId") not in ids:
            return "it holds a tool's result, but not its call"
        cited = as_objects(as_object(block.get("citationsContent")).get("citations"))
        cites_the_web = any("web" in as_object(citation.get("location")) for citation in cited)
        if cites_the_web and not any(call._is_hosted for call in message.tool_calls):
            return "it cites web pages, but shows no search"
    return None


def _text(blocks: list[JsonObject]) -> str:
    return "".join(map(_text_of, blocks))


def _text_of(block: JsonObject) -> str:
    if "citationsContent" in block and "text" not in block:
        return _text(as_objects(as_object(block["citationsContent"]).get("content")))
    guarded = as_object(as_object(block.get("guardContent")).get("text"))
    return as_text(block.get("text")) or as_text(guarded.get("text"))


def _result_text(content: list[JsonObject]) -> str:
    def text_of(part: JsonObject) -> str:
        return next((to_json(part[kind]) for kind in ("json", "searchResult") if kind in part), _text_of(part))

    return "".join(map(text_of, content))


def _attachments(blocks: list[JsonObject]) -> list[JsonObject]:
    """Each with a `type`, as other protocols' have."""
    unguarded = (as_object(block.get("guardContent")) or block for block in blocks)
    return [
        {"type": "tool_reference" if kind in _TOOL_CHANGES else kind, kind: value}
        for block in unguarded
        for kind, value in block.items()
        if kind not in _READ and value is not None
    ]


def _read_usage(stated: object) -> Usage | None:
    if not (usage := as_object(stated)):
        return None
    # inputTokens leaves out what was read from or written to the cache.
    read, written = as_count(usage.get("cacheReadInputTokens")), as_count(usage.get("cacheWriteInputTokens"))
    fresh = as_count(usage.get("inputTokens"))
    return Usage(fresh + read + written, as_count(usage.get("outputTokens")), read, cache_write_tokens=written)
