"""A model call's messages in the three generations of OpenTelemetry's `gen_ai` conventions.

Today they are JSON in `gen_ai.input.messages`. Before that each was an event, and before that, numbered attributes.
"""

from __future__ import annotations

from collections.abc import Iterable

from trialrun._cases.source import quoted
from trialrun._core.errors import UsageError
from trialrun._core.jsonish import JsonObject, as_object, as_objects, as_text, present
from trialrun._exports.attributes import CutShortError, first, has_gaps, numbered, parsed, structured
from trialrun._exports.exchanges import read_exchange
from trialrun._exports.records import HOW_TO_UNMASK, Exchange

DETAILS_EVENT = "gen_ai.client.inference.operation.details"
MESSAGE_EVENTS = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}
CHOICE_EVENT = "gen_ai.choice"
_ROLES = {"model": "assistant", "chatbot": "assistant", "unknown": "user"}


def read_messages(attributes: JsonObject, events: Iterable[tuple[str, JsonObject]] = ()) -> Exchange | None:
    """None if their content was left out. `events` are names with their bodies."""
    events = [
        *events,
        *((as_text(each.get("event.name")), each) for each in as_objects(parsed(attributes.get("events")))),
    ]
    for name, body in events:
        if name in (DETAILS_EVENT, "gen_ai.content.prompt", "gen_ai.content.completion"):
            attributes = body | attributes
    sent = _listed(attributes, "gen_ai.input.messages") or _numbered(attributes, "gen_ai.prompt")
    got = _listed(attributes, "gen_ai.output.messages")
    got = _with_numbered_calls(got, attributes) if got else _numbered(attributes, "gen_ai.completion")
    sent = sent or [_from_event(MESSAGE_EVENTS[name], body) for name, body in events if name in MESSAGE_EVENTS]
    got = got or [_from_choice(body) for name, body in events if name == CHOICE_EVENT]
    if lacks_content(sent) or lacks_content(got, are_replies=True):
        return None
    return read_exchange(
        [_mended(each, "user") for each in sent],
        [_mended(each, "assistant") for each in got],
        tools=_tools(attributes),
        system=_instructions(attributes),
    )


def lacks_content(messages: list[object], *, are_replies: bool = False) -> bool:
    """With content off, some instrumentations still list the messages, with roles and ids alone."""
    for message in map(as_object, messages):
        for part in as_objects(message.get("parts")):
            if part.get("type") == "text" and part.keys().isdisjoint(("content", "text")):
                return True
        for call in as_objects(message.get("tool_calls")):
            if "function" in call and "arguments" not in as_object(call["function"]):
                return True
        if message.get("role") == "user" and not are_replies and message.keys().isdisjoint(("content", "parts")):
            return True
    return False


def _listed(attributes: JsonObject, name: str) -> list[object]:
    if (mask := as_text(attributes.get(name))) in HOW_TO_UNMASK:
        return [{"content": mask}]
    value = structured(attributes, name)
    if isinstance(value, list):
        return list(map(parsed, value))
    if value is None or value == "" or value == "__REDACTED__":
        return []
    if isinstance(value, dict):
        return [value]
    raise UsageError(f"{name} is {quoted(value)}, which is not a list of messages. Delete that span, or mend it.")


def _numbered(attributes: JsonObject, prefix: str) -> list[object]:
    if prefix in attributes:
        whole = parsed(attributes[prefix])
        if isinstance(whole, str) and whole.startswith(('[{"', '{"')):
            raise CutShortError(prefix)
        whole = as_object(whole).get("messages", whole)
        return whole if isinstance(whole, list) else [whole if isinstance(whole, dict) else {"content": whole}]
    if has_gaps(found := numbered(attributes, prefix)):
        raise CutShortError(prefix)
    return list(map(_from_fields, found.values()))


def _with_numbered_calls(replies: list[object], attributes: JsonObject) -> list[object]:
    """LiteLLM leaves a reply's tool calls out of its message, and numbers each as if it were a completion."""
    completions = numbered(attributes, "gen_ai.completion").values()
    calls = [call for each in completions if "function_call.name" in each for call in _from_fields(each)["tool_calls"]]
    has_its_own = any(
        reply.get("tool_calls") or any(part.get("type") == "tool_call" for part in as_objects(reply.get("parts")))
        for reply in as_objects(replies)
    )
    return [*replies[:-1], as_object(replies[-1]) | {"tool_calls": calls}] if calls and not has_its_own else replies


def _from_fields(fields: JsonObject) -> JsonObject:
    calls = [
        _call(each.get("id"), first(each, "name", "function.name"), first(each, "arguments", "function.arguments"))
        for each in numbered(fields, "tool_calls").values()
    ]
    if "function_call.name" in fields:
        calls.append(_call(*(fields.get(f"function_call.{name}") for name in ("id", "name", "arguments"))))
    content = first(fields, "content", "user")
    return present(
        role=fields.get("role"),
        content="" if "content" in fields and content is None else _content(content),
        tool_calls=calls or parsed(fields.get("tool_calls")),
        tool_call_id=fields.get("tool_call_id"),
        finish_reason=fields.get("finish_reason"),
    )


def _call(call_id: object, name: object, arguments: object) -> JsonObject:
    return {"id": call_id, "function": {"name": name, "arguments": arguments}}


def _from_event(role: str, body: JsonObject) -> JsonObject:
    body = as_object(parsed(body.get("gen_ai.event.content"))) or body
    return present(
        role=body.get("role") or role,
        content=_content(body.get("content")),
        tool_calls=parsed(body.get("tool_calls")),
        tool_call_id=body.get("id") if role == "tool" else None,
    )


def _from_choice(body: JsonObject) -> JsonObject:
    body = as_object(parsed(body.get("gen_ai.event.content"))) or body
    message = parsed(body.get("message"))
    fields = present(tool_calls=body.get("tool_calls")) | (
        message if isinstance(message, dict) else {"content": message}
    )
    return _from_event("assistant", fields) | present(finish_reason=body.get("finish_reason"))


def _content(value: object) -> object:
    """An attribute cannot hold a list of parts, so they come as JSON text. So may an answer, and that stays text."""
    parts = parsed(value)
    if not isinstance(parts, list) or not parts or parts != as_objects(parts):
        return value
    if any(len(part) == 1 and part.keys() & {"toolUse", "toolResult"} for part in parts) or all(
        part.keys() == {"text"} for part in parts
    ):
        return list(map(_from_converse, parts))
    kinds = ("text", "input_text", "output_text", "image", "image_url", "tool_use", "tool_result", "thinking")
    return parts if any(part.get("type") in kinds for part in parts) else value


def _from_converse(block: JsonObject) -> JsonObject:
    """Strands and botocore keep Bedrock's own blocks."""
    if use := as_object(block.get("toolUse")):
        return {"type": "tool_call", "id": use.get("toolUseId"), "name": use.get("name"), "arguments": use.get("input")}
    if result := as_object(block.get("toolResult")):
        blocks = as_objects(result.get("content"))
        response = blocks[0]["json"] if len(blocks) == 1 and "json" in blocks[0] else list(map(_from_converse, blocks))
        failed = result.get("status") == "error"
        return {"type": "tool_call_response", "id": result.get("toolUseId"), "response": response, "is_error": failed}
    kind = next(iter(block), "")
    return {"type": "reasoning" if kind == "reasoningContent" else kind} | block


def _mended(message: object, role: str) -> object:
    """The conventions let a role be the provider's own, and a call with no arguments leave them out."""
    if not isinstance(message, dict) or ("type" in message and "role" not in message):
        return message
    given = as_text(message.get("role")).lower()
    mended = message | {"role": _ROLES.get(given, given) or role}
    if isinstance(parts := message.get("parts"), list):
        mended["parts"] = list(map(_mended_part, parts))
    return mended


def _mended_part(part: object) -> object:
    """Of a block such as an image, Anthropic's SDK keeps only the type, with its own name in front."""
    kind = as_text(as_object(part).get("type"))
    if kind.startswith("anthropic_"):
        return as_object(part) | {"type": kind.removeprefix("anthropic_")}
    return {"arguments": None} | as_object(part) if kind == "tool_call" else part


def _instructions(attributes: JsonObject) -> str:
    value = parsed(attributes.get("gen_ai.system_instructions"))
    if isinstance(value, list):
        return "\n\n".join(as_text(each) or as_text(as_object(each).get("content")) for each in value)
    return as_text(value)


def _tools(attributes: JsonObject) -> list[object]:
    """If their list was cut short, they are unknown, which is no reason to refuse the rest."""
    if isinstance(listed := parsed(attributes.get("gen_ai.tool.definitions")), list):
        return list(map(parsed, listed))
    return [
        fields | {"parameters": parsed(first(fields, "parameters", "input_schema"))}
        for fields in numbered(attributes, "llm.request.functions").values()
    ]
