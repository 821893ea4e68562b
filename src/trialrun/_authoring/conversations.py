"""The conversations in a trace file, or in a file of OpenAI or Anthropic messages."""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from trialrun._authoring.files import read_text
from trialrun._blocks.tracer import FORMAT
from trialrun._cases.paths import source_of
from trialrun._cases.source import Source, quoted
from trialrun._core.jsonish import JsonObject, as_objects
from trialrun._core.messages import Message, Tool, read_openai_message, read_openai_tool, split_content
from trialrun._protocols.anthropic import read_turn
from trialrun._protocols.routes import ANTHROPIC

_ROLES = ("system", "developer", "user", "assistant", "tool", "function")
_ANTHROPIC_BLOCKS = ("tool_use", "tool_result", "thinking", "redacted_thinking")
_WANTED = 'Give a trace that Tracer or --llm-trace wrote, or a JSON list of messages such as {"role": "user", ...}.'


@dataclass
class Conversation:
    messages: list[Message]
    tools: list[Tool]

    @property
    def dialogue(self) -> list[Message]:
        """Without the system prompt, which may change from call to call."""
        return [message for message in self.messages if message.role != "system"]


def read_conversations(path: Path) -> list[Conversation]:
    source = source_of(path)
    values = _json_values(read_text(path, "trace"), source)
    items = values[0] if len(values) == 1 and isinstance(values[0], list) else values
    if not items:
        raise source.error(None, f"it holds no messages. {_WANTED}")
    if all(isinstance(item, dict) and {"format", "kind", "run"} <= item.keys() for item in items):
        return _from_trace(items, source)
    if all(isinstance(item, list) or (isinstance(item, dict) and "messages" in item) for item in items):
        return [_from_request(item if isinstance(item, dict) else {"messages": item}, source) for item in items]
    return [_from_request({"messages": items}, source)]


def _json_values(text: str, source: Source) -> list[Any]:
    """One document, or one a line."""
    decoder, values, at = json.JSONDecoder(), [], 0
    try:
        while (at := _after_space(text, at)) < len(text):
            value, at = decoder.raw_decode(text, at)
            values.append(value)
    except json.JSONDecodeError as error:
        raise source.error(
            error.lineno, f"it is cut short or is not JSON ({error.msg}). Mend or delete that line."
        ) from None
    except (RecursionError, ValueError):
        raise source.error(None, "a value is nested too deeply or is too long a number. Shorten it.") from None
    return values


def _after_space(text: str, at: int) -> int:
    while at < len(text) and text[at].isspace():
        at += 1
    return at


def _from_request(body: JsonObject, source: Source) -> Conversation:
    if not isinstance(body["messages"], list):
        raise source.error(None, f'"messages" is {quoted(body["messages"])}, not a list. {_WANTED}')
    messages = [Message("system", text)] if (text := split_content(body.get("system"))[0]) else []
    for number, raw in enumerate(body["messages"], 1):
        if not isinstance(raw, dict) or raw.get("role") not in _ROLES or "parts" in raw:
            raise source.error(None, f"item {number} is {quoted(raw)}, which is not a message. {_WANTED}")
        if not isinstance(raw.get("content"), str | list | None) or not _lists_objects(raw.get("tool_calls")):
            raise source.error(None, f"message {number} is in neither OpenAI's layout nor Anthropic's. {_WANTED}")
        is_anthropic = any(block.get("type") in _ANTHROPIC_BLOCKS for block in as_objects(raw.get("content")))
        read = read_turn(raw) if is_anthropic else [read_openai_message(raw)]
        if any(not call.name for message in read for call in message.tool_calls):
            raise source.error(None, f"message {number} has a tool call with no function name. {_WANTED}")
        messages += read
    return Conversation(messages, [_tool(raw) for raw in as_objects(body.get("tools"))])


def _lists_objects(value: object) -> bool:
    return value is None or value == as_objects(value)


def _tool(raw: JsonObject) -> Tool:
    return ANTHROPIC.read_request({"tools": [raw]}).tools[0] if "input_schema" in raw else read_openai_tool(raw)


def _from_trace(lines: list[JsonObject], source: Source) -> list[Conversation]:
    if any(type(line["format"]) is not int for line in lines):
        raise source.error(None, "a line's format is not a number, so it has been altered. Give the trace as written.")
    if newer := [line["format"] for line in lines if line["format"] not in range(1, FORMAT + 1)]:
        raise source.error(
            None, f"it has format {quoted(newer[0])}, and this trialrun reads {FORMAT}. Upgrade trialrun."
        )
    calls = [
        line for line in lines if line["kind"] == "llm" and line.get("role") == "subject" and not line.get("error")
    ]
    if not calls:
        raise source.error(None, "it holds no model call that was answered. Give the trace of a run that got a reply.")
    conversations: list[Conversation] = []
    alike: dict[str, list[Conversation]] = {}
    for line in calls:
        if not isinstance(line.get("messages"), list) or "reply" not in line:
            raise source.error(None, "it was written without prompts and replies. Trace again with content=True.")
        latest = _from_request({"messages": [*line["messages"], line["reply"]], "tools": line.get("tools")}, source)
        owner = [line.get(key) for key in ("run", "test", "trial", "agent")]
        others = alike.setdefault(repr([owner, latest.dialogue[:1]]), [])
        # A request repeats all that went before it, so the last one of a conversation holds the whole.
        if (earlier := next((each for each in reversed(others) if _continues(latest, each)), None)) is None:
            conversations.append(latest)
            others.append(latest)
        else:
            earlier.messages, earlier.tools = latest.messages, latest.tools or earlier.tools
    return conversations


def _continues(latest: Conversation, earlier: Conversation) -> bool:
    before, now = earlier.dialogue, latest.dialogue
    return len(now) > len(before) and now[: len(before)] == before
