"""The inputs and outputs that Langfuse and LangSmith store: whatever an integration or an application gave."""

from __future__ import annotations

import json
import re
from contextlib import suppress
from functools import lru_cache
from typing import Any

from trialrun._cases.source import quoted
from trialrun._core.errors import UsageError
from trialrun._core.jsonish import JsonObject, as_object, as_objects, as_text, present, to_json, without
from trialrun._core.messages import Message, ToolCall
from trialrun._core.text import plural
from trialrun._exports.exchanges import is_response, read_exchange
from trialrun._exports.gen_ai import lacks_content
from trialrun._exports.limits import require_shallow
from trialrun._exports.records import Exchange, ModelCall, UnreadableError, number
from trialrun._protocols.gemini import Gemini
from trialrun._trace.layouts import why_incomplete
from trialrun._trace.parts import ITEMS, result_text

# A string that holds JSON is itself written as JSON by some exports, and once more by older CSV exports.
_MOST_ENCODINGS = 3
_START_OF_MESSAGES = re.compile(r'\s*(?:\[\s*)*\{\s*\\*"')
# Langfuse's SDKs put this in the place of a field of more than a megabyte or so.
_TRUNCATED = "<truncated due to size exceeding limit>"
# What `str()` gives for a reply that has tool calls, as an object or a dict.
_REPR_WITH_CALLS = re.compile(
    r"""(?:\w+\(|\w+=|[\[{]).*?(?:\btool_calls(?:'\s*:\s*|=)\[[\w{]|\b(?:ToolUseBlock|FunctionCall|\w+ToolCall)\(\w+=)""",
    re.DOTALL,
)
_ABOUT_TOOLS = re.compile(r"tool|function|^(?:args|arguments|action_input)$|^calls?$", re.IGNORECASE)
_BETWEEN_WORDS = re.compile(r"(?<=[a-z])(?=[A-Z])|[ -]+")
# A database or a spreadsheet may put a camelCase heading in one case, as `traceid`.
_RUN_TOGETHER = re.compile(
    r"(trace|session|parent|observation|start|end|status|usage|cost|total|provided|model)"
    r"(?=id$|observation|time$|message|details|cost|model|name$)",
    re.IGNORECASE,
)
_GROUPED_TOOLS = ("function_declarations", "functionDeclarations", "toolSpec")
# A provider's own tool has a type, with or without a date, and no schema.
_BUILT_IN_TOOL = re.compile(
    r"(?:web_search|file_search|tool_search|code_interpreter|image_generation|computer|apply_patch)\w*"
    r"|mcp|(?:local_)?shell|\w+_20\d{6}"
)
_FUNCTION_REPR = re.compile(r"<(?:function|bound method) (?:\S+\.)?(\w+) ")
_MESSAGE_TYPES = ("human", "ai", "system", "tool", "AIMessageChunk", *ITEMS)
_PART_TYPES = ("text", "tool_use", "server_tool_use", "thinking", "tool-call", "tool_call")


def in_snake_case(item: JsonObject) -> JsonObject:
    """`traceId`, `trace_id` and a spreadsheet's `Trace ID` are one field."""
    return dict(zip(_snake_case(tuple(item)), item.values(), strict=True))


@lru_cache(maxsize=256)
def _snake_case(names: tuple[str, ...]) -> list[str]:
    return [_BETWEEN_WORDS.sub("_", _RUN_TOGETHER.sub(r"\g<0> ", name)).lower() for name in names]


def decoded(value: object) -> Any:
    """Lists and objects come as JSON text in most exports, and in every CSV. Other text stays as it is."""
    for _ in range(_MOST_ENCODINGS):
        if not isinstance(value, str) or not value.lstrip().startswith(("{", "[", '"')):
            break
        try:
            value = json.loads(value)
        except ValueError:
            break
        require_shallow(value)
    return value


def label(value: object) -> str:
    """An id or a name. Metadata and older CSV exports keep one in JSON's quotes."""
    if isinstance(value, str) and value.startswith('"'):
        with suppress(ValueError):
            value = json.loads(value)
    return str(value).strip() if type(value) in (str, int) else ""


def first_label(fields: JsonObject, *names: str) -> str:
    return next(filter(None, (label(fields.get(name)) for name in names)), "")


def count(value: object) -> int:
    return int(number(value) or 0)


def tool_call(name: str, given: object, returned: object, call_id: str = "") -> tuple[ToolCall, str | None]:
    """A tool's own record of a call, with the error that its result reports."""
    if not name:
        raise UsageError("a tool's record has no name, so what was called is unknown. Export it with its name.")
    arguments, result = decoded(given), decoded(returned)
    # Langfuse's @observe keeps a function's arguments so.
    if isinstance(arguments, dict) and arguments.keys() == {"args", "kwargs"}:
        arguments = present(args=arguments["args"] or None) | as_object(arguments["kwargs"])
    elif not isinstance(arguments, dict):
        arguments = {"input": arguments} if arguments else {}
    message = as_object(as_object(result).get("kwargs")) or as_object(result)
    if "tool_call_id" in message and "content" in message:
        text = result_text(message["content"])
        error = text if message.get("status") == "error" else None
        return ToolCall(name, arguments, id=call_id or label(message["tool_call_id"]), result=text), error
    shown = returned if isinstance(returned, str) and not returned.startswith('"') else result
    return ToolCall(name, arguments, id=call_id, result=None if shown in (None, "") else result_text(shown)), None


def fill_in(call: ModelCall, sent: object, got: object, *, tools: object, calls_made: int, remedy: str) -> None:
    """Give the call its messages, or say why it has none.

    `calls_made` is how many tool calls the platform counted in the reply, and `remedy` says how to get content.
    """
    request, reply = decoded(sent), decoded(got)
    # A mask puts the same text in the place of both.
    is_masked = isinstance(request, str) and request == reply
    has_input = request and not is_masked and not (isinstance(request, list) and lacks_content(request))
    if not has_input or (reply in (None, "", {}, []) and not call.error):
        call.hidden = f"a model call has no {'output' if has_input else 'input'}, so what it did is unknown. {remedy}"
        return
    try:
        if _TRUNCATED in (request, reply):
            raise UsageError("it was too large for the SDK, which cut its content. Log less in one call.")
        if isinstance(reply, str) and _REPR_WITH_CALLS.match(reply):
            raise UsageError(f"{quoted(reply)} is Python's repr of a reply with tool calls. Log the reply as JSON.")
        call.exchange = _exchange(request, reply, as_text(got), tools)
        if calls_made > (found := sum(len(message.tool_calls) for message in call.exchange.got)):
            raise UsageError(f"it made {plural(calls_made, 'tool call')}, and its output shows {found}. {remedy}")
    except UsageError as error:
        raise UnreadableError(f"a model call cannot be read: {error}", call) from None


def note_response(call: ModelCall, sent: object, got: object, metadata: JsonObject) -> None:
    """What the Responses API says around a reply. Some integrations log only the output, and the rest as metadata."""
    response = next((each for each in (as_object(decoded(got)), metadata) if each.get("object") == "response"), {})
    said = present(**response) | present(**as_object(decoded(sent)))
    call.response_id = label(response.get("id"))
    call.previous_response_id = label(said.get("previous_response_id"))
    if response:
        kept_in = decoded(said.get("conversation"))
        call.thread_id = label(kept_in) or label(as_object(kept_in).get("id"))
    if call.exchange.replies and (why := why_incomplete(label(response.get("status")), "status")):
        call.exchange.incomplete.setdefault(len(call.exchange.messages) - 1, why)


def _exchange(sent: Any, got: Any, got_as_text: str, tools: object) -> Exchange:
    request = _request(sent)
    listed = _messages(request["messages"], "user")
    # Langfuse's handler for LangChain lists each tool on offer as a message, in its provider's layout.
    offers = [each for each in listed if _is_offer(each)]
    messages = [each for each in listed if not _is_offer(each)] if offers else listed
    replies, why = _replies(got, got_as_text)
    # Given Python functions as tools, Google's SDK runs the whole loop inside one call.
    config, body = in_snake_case(as_object(as_object(sent).get("config"))), in_snake_case(as_object(got))
    if history := body.get("automatic_function_calling_history"):
        messages = list(Gemini().read_request({"contents": history}).messages)
    elif history is None and _runs_functions(config):
        why = why or "Google's SDK was given functions to run by itself, and its calls to them were not logged"
    # A function that is traced as a model call may return the whole conversation.
    if len(replies) > len(messages) and replies[: len(messages)] == messages:
        replies = replies[len(messages) :]
    # OpenInference's span for the Responses API has these only in the response.
    echoed = as_object(got) if is_response(got) else {}
    offered = decoded(request.get("tools") or request.get("functions") or tools or echoed.get("tools"))
    offered = [each["content"] for each in offers] or _googles_tools(config) or offered
    system = request.get("system") or request.get("instructions") or echoed.get("instructions")
    system = system or as_text(config.get("system_instruction")) or None
    has_system = any(as_object(each).get("role") in ("system", "developer") for each in messages)
    exchange = read_exchange(
        messages,
        replies,
        tools=list(map(decoded, offered)) if isinstance(offered, list) else None,
        system=None if has_system and system is echoed.get("instructions") else system,
    )
    if why and exchange.replies:
        exchange.incomplete[len(exchange.messages) - 1] = why
    return exchange


def _runs_functions(config: JsonObject) -> bool:
    """JSON has no functions, so one is logged as its repr, or as an empty object."""
    tools = config.get("tools")
    has_functions = isinstance(tools, list) and not all(map(as_object, tools))
    return has_functions and not as_object(config.get("automatic_function_calling")).get("disable")


def _googles_tools(config: JsonObject) -> list[JsonObject]:
    if not isinstance(listed := config.get("tools"), list):
        return []
    declared = [tool._declaration() for tool in Gemini().read_request({"tools": listed}).tools]
    functions = [as_text(each) or "a function" for each in listed if not as_object(each)]
    return declared + [{"name": found[1] if (found := _FUNCTION_REPR.match(each)) else each} for each in functions]


def _is_offer(item: object) -> bool:
    message = as_object(item)
    content = as_object(message.get("content"))
    is_tool = content.get("type") == "function" or not content.keys().isdisjoint(_GROUPED_TOOLS)
    is_tool = is_tool or ("name" in content and not content.keys().isdisjoint(("input_schema", "parameters")))
    is_tool = is_tool or _BUILT_IN_TOOL.fullmatch(as_text(content.get("type"))) is not None
    return is_tool and message.keys() == {"role", "content"} and message["role"] == "tool"


def _request(sent: Any) -> JsonObject:
    if not isinstance(sent, dict) or _is_message(sent):
        return {"messages": sent}
    if sent.keys() == {"args", "kwargs"}:
        keywords, first = as_object(sent["kwargs"]), sent["args"][:1] if isinstance(sent["args"], list) else []
        return _request(keywords | {"messages": first[0]} if first and "messages" not in keywords else keywords)
    if "contents" in sent:
        config = as_object(sent.get("config"))
        contents = sent["contents"]
        body = config | sent | {"contents": {"parts": {"text": contents}} if isinstance(contents, str) else contents}
        system = config.get("system_instruction") or config.get("systemInstruction")
        read = Gemini().read_request(body)
        tools = [tool._declaration() for tool in read.tools]
        return {"messages": read.messages, "tools": tools, "system": as_text(system)}
    name = next((name for name in ("messages", "input", "prompts", "prompt") if sent.get(name)), None)
    return (
        sent | {"messages": decoded(sent[name]) if name == "messages" else sent[name]} if name else {"messages": sent}
    )


def _replies(got: Any, as_written: str) -> tuple[list[Any], str | None]:
    """With why the last may hide a tool call, where the message itself does not show it."""
    body = as_object(got)
    if is_response(body):
        exchange = read_exchange(None, body)
        ending = why_incomplete(as_text(body.get("status")), "status")
        return list(exchange.messages), next(iter(exchange.incomplete.values()), ending)
    if "candidates" in body or "parts" in as_object(body.get("content")):
        candidates = [
            each | present(finishReason=each.get("finish_reason"))
            for each in as_objects(body.get("candidates", [body]))
        ]
        reply = Gemini().read_reply({"candidates": candidates})
        return [reply.message], reply.incomplete
    if isinstance(body.get("generations"), list):
        return [_generation(each) for each in as_objects(_only_prompt(body["generations"]))], None
    if isinstance(got, list) and any(map(is_response, got)):
        raise UsageError("its output is a list of responses or of a stream's chunks. Log them as one reply.")
    # LangSmith takes a pair of role and text as a reply.
    if isinstance(got, list) and len(got) == 2 and got[0] in ("assistant", "ai"):
        got = [got]
    elif not _is_message(body) and isinstance(body.get("messages"), list):
        got = body["messages"]
    return _messages(got, "assistant", as_written), None


def _generation(generation: JsonObject) -> JsonObject:
    """LangChain's. That of a model which takes no messages has only text."""
    ending = present(finish_reason=as_object(generation.get("generation_info")).get("finish_reason"))
    return as_object(generation.get("message")) or {"role": "assistant", "content": generation.get("text")} | ending


def _only_prompt(listed: list[Any]) -> list[Any]:
    """LangChain has a list for each prompt of a batch, and logs each prompt as a run of its own."""
    if not (listed and isinstance(listed[0], list) and listed[0] and not isinstance(listed[0][0], str)):
        return listed
    if len(listed) > 1:
        raise UsageError(f"it holds a batch of {len(listed)} prompts. Log each as a call of its own.")
    return listed[0]


def _messages(value: Any, role: str, as_written: str = "") -> list[Any]:
    if value is None:
        return []
    if isinstance(value, str):
        if _START_OF_MESSAGES.match(value) and decoded(value) is value:
            raise UsageError(f"{quoted(value)} is JSON that was cut short. Export it whole, from the API if need be.")
        return [{"role": role, "content": value}]
    items = _only_prompt(value) if isinstance(value, list) else [value]
    if all(isinstance(each, str) for each in items) and role == "user":
        return [{"role": role, "content": each} for each in items]
    if items and all("toolName" in as_object(each) and "type" not in each for each in items):
        return [{"role": role, "tool_calls": items}]
    items = [_unwrapped(each, role) for each in items]
    if any(map(_is_message, items)):
        return items
    if items and all(as_object(each).get("type") in _PART_TYPES for each in items):
        return [{"role": role, "content": items}]
    if key := _key_about_tools(value):
        raise UsageError(
            f"{quoted(value)} is in no layout that trialrun knows, and its {quoted(key)} could hide a tool call. "
            "Log the provider's own request and response."
        )
    # Structured output, or a prompt's variables.
    return [{"role": role, "content": as_written if as_written.lstrip().startswith(("{", "[")) else to_json(value)}]


def _unwrapped(item: Any, role: str) -> Any:
    if not isinstance(item, dict):
        return item
    if "role" not in item and _is_message(inner := as_object(item.get("message"))):
        item = present(finish_reason=item.get("finish_reason")) | inner
    if item.get("role") in ("system", "user", "assistant") and _was_json_text(item.get("content")):
        item = item | {"content": to_json(item["content"])}
    if flattened := next((name for name in item if name.startswith("tool_calls.")), None):
        raise UsageError(f"a message has the field {quoted(flattened)}. Export the OTLP spans that it was made from.")
    if not (calls := decoded(item.get("tool_calls"))):
        return without(item, "tool_calls") if isinstance(item.get("tool_calls"), str) else item
    # OpenInference nests each call, and Vercel's integration keeps them as JSON text.
    calls = [as_object(each).get("tool_call", each) for each in calls] if isinstance(calls, list) else calls
    return ({} if _is_message(item) else {"role": role}) | item | {"tool_calls": calls}


def _was_json_text(content: object) -> bool:
    """Langfuse's download parses every string that holds JSON, such as a structured reply."""
    if isinstance(content, dict):
        return content.keys().isdisjoint(("type", "text", "parts")) and not _key_about_tools(content)
    return isinstance(content, int | float)


def _is_message(item: object) -> bool:
    if isinstance(item, Message) or (isinstance(item, list) and len(item) == 2 and isinstance(item[0], str)):
        return True
    raw = as_object(item)
    has_body = not raw.keys().isdisjoint(("content", "parts", "tool_calls", "function_call", "refusal", "data"))
    return ("role" in raw and has_body) or "lc" in raw or raw.get("type") in (_MESSAGE_TYPES if has_body else ITEMS)


def _key_about_tools(value: object) -> str | None:
    if isinstance(value, dict):
        for name, inner in value.items():
            if (inner and _ABOUT_TOOLS.search(name)) or (name == "type" and _ABOUT_TOOLS.search(as_text(inner))):
                return str(name)
        value = list(value.values())
    return next(filter(None, map(_key_about_tools, value)), None) if isinstance(value, list) else None
