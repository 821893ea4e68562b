"""The conversations in a trace file, a file of messages or requests, or an export from Langfuse."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from trialrun._authoring.files import read_text
from trialrun._cases.paths import source_of
from trialrun._cases.source import Source, quoted
from trialrun._core.errors import UsageError
from trialrun._core.jsonish import JsonObject, as_object, as_objects, as_text
from trialrun._core.messages import Message, Tool, split_content
from trialrun._trace.continued import CONTINUED_FORMAT, made_whole
from trialrun._trace.layouts import read_transcript
from trialrun._trace.parts import ITEMS

_WANTED = 'Give a trace that Tracer or --llm-trace wrote, or a JSON list of messages such as {"role": "user", ...}.'


@dataclass
class Conversation:
    """`incomplete` says of each reply that may hide a tool call why it may."""

    messages: list[Message]
    tools: list[Tool]
    incomplete: list[str] = field(default_factory=list)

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
    if all(map(_is_langfuse, items)):
        return _from_langfuse(items, source)
    if all(map(_is_request, items)):
        return [_from_request(item if isinstance(item, dict) else {"messages": item}, source) for item in items]
    return [_from_request({"messages": items}, source)]


def _is_langfuse(item: object) -> bool:
    keys = as_object(item).keys()
    return bool(keys & {"observations", "traceId"}) and not keys & {"role", "messages"}


def _is_request(item: object) -> bool:
    """A message can be a pair of role and text, and a call in the Responses API has an `input` too."""
    if isinstance(item, dict):
        return "messages" in item or ("input" in item and "call_id" not in item and "role" not in item)
    return isinstance(item, list) and not (item and isinstance(item[0], str))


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
    """A request's `messages`, or an `input` and its `output`, as the Responses API and Langfuse have them."""
    if "messages" not in body:
        body = _exchange(body)
    if not isinstance(body["messages"], list):
        raise source.error(None, f'"messages" is {quoted(body["messages"])}, not a list. {_WANTED}')
    try:
        read = read_transcript(body["messages"], as_objects(body.get("tools")))
    except UsageError as error:
        raise source.error(None, str(error)) from None
    except RecursionError:
        raise source.error(None, "a value is nested too deeply. Shorten it.") from None
    system = split_content(body.get("system") or body.get("instructions"))[0]
    opening = [Message("system", system)] if system else []
    return Conversation(opening + read.messages, read.tools or [], list(read.incomplete.values()))


def _exchange(body: JsonObject) -> JsonObject:
    sent, got = _decoded(body.get("input")), _decoded(body.get("output"))
    # Langfuse puts the whole request there when it has tools.
    if isinstance(sent, dict) and ("messages" in sent or "input" in sent):
        body, sent = body | sent, sent.get("messages", sent.get("input"))
    return body | {"messages": [*_as_messages(sent, "user"), *_as_messages(got, "assistant")]}


def _decoded(value: object) -> object:
    """Langfuse's exports hold JSON as text. So may a model's answer be, and that stays text."""
    if isinstance(value, str):
        with suppress(ValueError, RecursionError):
            parsed = json.loads(value)
            first = parsed[0] if isinstance(parsed, list) and parsed else parsed
            keys = as_object(first).keys()
            is_item = as_object(first).get("type") in ITEMS or {"input", "tools"} <= keys
            if is_item or keys & {"role", "messages", "tool_calls", "function_call", "lc"}:
                return parsed
    return value


def _as_messages(value: object, role: str) -> list[object]:
    if isinstance(value, str):
        return [{"role": role, "content": value}]
    return value if isinstance(value, list) else [] if value is None else [value]


def _from_langfuse(items: list[JsonObject], source: Source) -> list[Conversation]:
    """Traces with their observations, or the observations alone. Only a generation says what a model did."""
    observations = [each for item in items for each in as_objects(item.get("observations", [item]))]
    generations = [each for each in observations if each.get("type") == "GENERATION" and each.get("output")]
    if not generations:
        raise source.error(None, "it holds no generation that was answered. Export the trace with its observations.")
    generations.sort(key=lambda each: as_text(each.get("startTime")))
    return _joined([(each.get("traceId"), _from_request(each, source)) for each in generations])


def _from_trace(lines: list[JsonObject], source: Source) -> list[Conversation]:
    if any(type(line["format"]) is not int for line in lines):
        raise source.error(None, "a line's format is not a number, so it has been altered. Give the trace as written.")
    if newer := [line["format"] for line in lines if line["format"] not in range(1, CONTINUED_FORMAT + 1)]:
        raise source.error(
            None, f"it has format {quoted(newer[0])}, and this trialrun reads {CONTINUED_FORMAT}. Upgrade trialrun."
        )
    calls = [
        line
        for line in _whole_lines(lines, source)
        if line["kind"] == "llm" and line.get("role") == "subject" and not line.get("error")
    ]
    if not calls:
        raise source.error(None, "it holds no model call that was answered. Give the trace of a run that got a reply.")
    requests = []
    for line in calls:
        if not isinstance(line.get("messages"), list) or "reply" not in line:
            raise source.error(None, "it was written without prompts and replies. Trace again with content=True.")
        latest = _from_request({"messages": [*line["messages"], line["reply"]], "tools": line.get("tools")}, source)
        requests.append(([line.get(key) for key in ("run", "test", "trial", "agent")], latest))
    return _joined(requests)


def _whole_lines(lines: list[JsonObject], source: Source) -> Iterator[JsonObject]:
    by_id: dict[str, JsonObject] = {}
    for line in lines:
        try:
            whole = made_whole(line, by_id) if line["format"] == CONTINUED_FORMAT else line
        except ValueError as error:
            raise source.error(None, f"{error}. Give the whole trace, as it was written.") from None
        if isinstance(whole.get("line_id"), str) and isinstance(whole.get("messages"), list):
            by_id[whole["line_id"]] = whole
        yield whole


def _joined(requests: Sequence[tuple[object, Conversation]]) -> list[Conversation]:
    """The conversations that model calls belong to. Each call comes with what tells its owner from others."""
    conversations: list[Conversation] = []
    alike: dict[str, list[Conversation]] = {}
    for owner, latest in requests:
        others = alike.setdefault(repr([owner, latest.dialogue[:1]]), [])
        # A request repeats all that went before it, so the last one of a conversation holds the whole.
        if (earlier := next((each for each in reversed(others) if _continues(latest, each)), None)) is None:
            conversations.append(latest)
            others.append(latest)
        else:
            earlier.messages, earlier.tools = latest.messages, latest.tools or earlier.tools
            earlier.incomplete += latest.incomplete
    return conversations


def _continues(latest: Conversation, earlier: Conversation) -> bool:
    before, now = earlier.dialogue, latest.dialogue
    return len(now) > len(before) and now[: len(before)] == before
