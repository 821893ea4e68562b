"""Writing Bedrock's Converse: the requests of `Model`, and the replies of `mock_llm`."""

from __future__ import annotations

import re
from itertools import count

from trialrun._core.errors import UsageError
from trialrun._core.jsonish import JsonObject, as_count, as_object, as_objects, as_text, present, to_json, without
from trialrun._core.messages import Message, Tool
from trialrun._core.usage import Usage
from trialrun._protocols.codec import (
    OutputSchema,
    Reply,
    Request,
    image_url,
    merged,
    split_data_url,
    system_text,
    with_accepted_ids,
)
from trialrun._protocols.converse_reading import NAME, NO_MESSAGE, NO_OUTPUT, NO_TOOL
from trialrun._protocols.images import media_parts, portable_image, with_images_moved

_STOP_REASONS = {
    "stop": "end_turn",
    "length": "max_tokens",
    "tool_calls": "tool_use",
    "content_filter": "content_filtered",
}
# Other models refuse a result that has a status.
_TAKES_A_STATUS = r"anthropic\.|amazon\.nova"
_TAKES_IMAGES_IN_RESULTS = r"anthropic\.|amazon\.nova|meta\.llama4"
_TAKES_AN_ASSISTANT_FIRST = r"anthropic\."
_WANTS_RESULTS_ALONE = r"meta\.|mistral\.|writer\."
_ROOM_FOR_THE_ANSWER = 4096
_IMAGE_FORMATS = {f"image/{name}": name for name in ("png", "jpeg", "gif", "webp")} | {"image/jpg": "jpeg"}
_DOCUMENT_FORMATS = {
    "application/pdf": "pdf",
    "application/msword": "doc",
    "application/vnd.openxmlformats-officedocument.wordprocessingml.document": "docx",
    "application/vnd.ms-excel": "xls",
    "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet": "xlsx",
    "text/csv": "csv",
    "text/html": "html",
    "text/markdown": "md",
    "text/plain": "txt",
}


def write_request(request: Request) -> JsonObject:
    turns = _write_turns(request)
    # Bedrock refuses a conversation that holds tool calls unless some tool is offered.
    needs_a_tool = any(_holds(turn["content"], "toolUse", "toolResult") for turn in turns)
    tools = list(map(_write_tool, request.tools)) or ([NO_TOOL] if needs_a_tool else [])
    # Claude's thinking counts towards the limit, which has to be above its budget.
    passed_on = as_object(request.params.get("additionalModelRequestFields"))
    thinking = as_count(as_object(passed_on.get("thinking")).get("budget_tokens"))
    limit = request.max_tokens or (thinking + _ROOM_FOR_THE_ANSWER if thinking else None)
    system = system_text(request.messages)
    body = present(
        model=request.model,
        system=system and [{"text": system}],
        messages=turns,
        inferenceConfig=present(maxTokens=limit, temperature=request.temperature) or None,
        toolConfig={"tools": tools} if tools else None,
        outputConfig=request.output and _write_schema(request.output),
        stream=request.stream or None,
    )
    return merged(body, request.params)


def write_reply(reply: Reply) -> JsonObject:
    blocks = _BlockWriter().blocks(reply.message) or [{"text": ""}]
    if reply.message.reasoning and NAME not in reply.message._verbatim:
        thought = {"text": reply.message.reasoning, "signature": "unsigned"}
        blocks = [{"reasoningContent": {"reasoningText": thought}}, *blocks]
    return {
        "output": {"message": {"role": "assistant", "content": blocks}},
        "stopReason": _STOP_REASONS.get(reply.finish_reason, reply.finish_reason),
        "usage": _write_usage(reply.usage or Usage()),
        "metrics": {"latencyMs": 0},
    }


def _write_turns(request: Request) -> list[JsonObject]:
    turns: list[JsonObject] = []
    writer = _BlockWriter(takes_a_status=re.search(_TAKES_A_STATUS, request.model) is not None)
    messages = with_accepted_ids(request.messages, NAME)
    for message in with_images_moved(messages, lambda message: _takes_images(request.model, message)):
        role = "assistant" if message.role == "assistant" else "user"
        blocks = [] if message.role == "system" else writer.blocks(message)
        if role == "assistant":
            # Models write blank text blocks, but the API refuses to read them.
            blocks = [block for block in blocks if block.keys() != {"text"} or as_text(block["text"]).strip()]
        elif _holds(blocks, "document") and not _holds(blocks, "text"):
            # A document is refused without a text.
            blocks = [*blocks, NO_MESSAGE]
        if not blocks:
            continue
        if role == "assistant" and not turns and not re.search(_TAKES_AN_ASSISTANT_FIRST, request.model):
            turns.append({"role": "user", "content": [NO_MESSAGE]})
        elif message.role == "user" and turns and not _may_share_a_turn(request.model, turns[-1], blocks):
            turns.append({"role": "assistant", "content": [NO_MESSAGE]})
        # Roles must alternate, so the results of parallel tool calls share one turn.
        if turns and turns[-1]["role"] == role:
            turns[-1]["content"] = turns[-1]["content"] + blocks
        else:
            turns.append({"role": role, "content": blocks})
    return turns


def _may_share_a_turn(model: str, turn: JsonObject, blocks: list[JsonObject]) -> bool:
    """Some models refuse anything beside a tool's result, and Claude refuses a document or a video there."""
    if turn["role"] != "user" or not _holds(turn["content"], "toolResult"):
        return True
    return not (re.search(_WANTS_RESULTS_ALONE, model) or _holds(blocks, "document", "video"))


def _holds(blocks: list[JsonObject], *kinds: str) -> bool:
    return any(kind in block for block in blocks for kind in kinds)


def _takes_images(model: str, message: Message) -> bool:
    """Claude refuses a result that is marked as an error unless it is all text."""
    if message.role != "tool":
        return message.role == "assistant" and NAME in message._verbatim
    is_refused = message._is_error and "anthropic." in model
    return NAME in message._verbatim or (re.search(_TAKES_IMAGES_IN_RESULTS, model) is not None and not is_refused)


class _BlockWriter:
    def __init__(self, *, takes_a_status: bool = True) -> None:
        self._takes_a_status = takes_a_status
        # Each document of a request needs a name of its own.
        self._documents = count(1)

    def blocks(self, message: Message) -> list[JsonObject]:
        if NAME in message._verbatim:
            return as_objects(message._verbatim[NAME])
        if message.role == "tool":
            status = "error" if message._is_error and self._takes_a_status else None
            content: list[JsonObject] = [{"text": message.text}] if message.text.strip() else []
            for image in message.images:
                content.append(self._attachment(image._part))
            result = present(toolUseId=message.tool_call_id, content=content or [NO_OUTPUT], status=status)
            return [{"toolResult": result}]
        return [
            *([{"text": message.text}] if message.text else []),
            *map(self._attachment, media_parts(message) if message.images else message._attachments),
            *(
                {"toolUse": {"toolUseId": call.id, "name": call.name, "input": call.args}}
                for call in message.tool_calls
            ),
        ]

    def _attachment(self, part: JsonObject) -> JsonObject:
        """From OpenAI's form. Any other part is taken for a block of Bedrock's own."""
        url = image_url(part) or as_text(as_object(part.get("file")).get("file_data"))
        if not url and "format" not in as_object(part.get("image")) and (image := portable_image(part)):
            url = image._address
        if not url:
            return without(part, "type")
        media_type, data = split_data_url(url) or ("", "")
        if media_type in _IMAGE_FORMATS:
            return {"image": {"format": _IMAGE_FORMATS[media_type], "source": {"bytes": data}}}
        if media_type in _DOCUMENT_FORMATS:
            name = f"Document {next(self._documents)}"
            return {"document": {"format": _DOCUMENT_FORMATS[media_type], "name": name, "source": {"bytes": data}}}
        raise UsageError(
            f"Bedrock takes no attachment {f'of the type {media_type}' if media_type else 'by its address'}. Give it "
            "as a base64 data: URL of a PNG, JPEG, GIF or WebP image, or of a PDF, Word, Excel or text document."
        )


def _write_tool(tool: Tool) -> JsonObject:
    schema = tool.parameters or {"type": "object", "properties": {}}
    return {"toolSpec": present(name=tool.name, description=tool.description or None, inputSchema={"json": schema})}


def _write_schema(output: OutputSchema) -> JsonObject:
    structure = {"jsonSchema": {"name": output.name, "schema": to_json(output.schema)}}
    return {"textFormat": {"type": "json_schema", "structure": structure}}


def _write_usage(usage: Usage) -> JsonObject:
    return present(
        inputTokens=usage.input_tokens - usage.cached_tokens - usage.cache_write_tokens,
        outputTokens=usage.output_tokens,
        totalTokens=usage.input_tokens + usage.output_tokens,
        cacheReadInputTokens=usage.cached_tokens or None,
        cacheWriteInputTokens=usage.cache_write_tokens or None,
    )
