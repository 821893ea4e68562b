"""Comparing two requests in the user's terms: the system prompt, a message, a tool, a parameter."""

from __future__ import annotations

import difflib
import json
from collections import Counter

from trialrun._core.jsonish import JsonObject, to_json
from trialrun._core.messages import Message, shared_prefix
from trialrun._core.text import shorten
from trialrun._protocols.routes import codec_named

_MOST_PARTS = 4
_MOST_LINES = 14
_LINE_WIDTH = 200


def nearest(protocol: str, request: JsonObject, entries: list[JsonObject]) -> JsonObject:
    wanted = _parts(protocol, request)
    words = _words(wanted)

    def closeness(entry: JsonObject) -> tuple[bool, int, int]:
        parts = _parts(entry["protocol"], entry["request"])
        differing = sum(parts.get(name) != wanted.get(name) for name in parts | wanted)
        theirs = _words(parts)
        return entry["protocol"] == protocol, -differing, -((words - theirs) + (theirs - words)).total()

    return max(entries, key=closeness)


def describe_difference(old_protocol: str, old: JsonObject, new_protocol: str, new: JsonObject) -> list[str]:
    before, after = _parts(old_protocol, old), _parts(new_protocol, new)
    changed = [name for name in after | before if before.get(name) != after.get(name)]
    if not changed:
        before, after = ({"the request body": _pretty(body)} for body in (old, new))
        changed = list(after)
    lines: list[str] = []
    for name in changed[:_MOST_PARTS]:
        lines.append(f"and in {name}:" if lines else f"The nearest recording differs in {name}:")
        lines += line_diff(before.get(name), after.get(name))
    if len(changed) > _MOST_PARTS:
        lines.append(f"and in {len(changed) - _MOST_PARTS} more: {shorten(', '.join(changed[_MOST_PARTS:]), 200)}.")
    return lines


def line_diff(old: str | None, new: str | None) -> list[str]:
    before, after = ([] if text is None else text.split("\n") for text in (old, new))
    lines = []
    for action, old_start, old_end, new_start, new_end in difflib.SequenceMatcher(None, before, after).get_opcodes():
        if action == "equal":
            continue
        removed, added = before[old_start:old_end], after[new_start:new_end]
        # A change that is only white space would look like none.
        invisible = "".join(removed).split() == "".join(added).split()
        # In a long line, show the stretch where it starts to differ.
        common = shared_prefix(removed[0], added[0]) if removed and added else 0
        for sign, block in (("-", removed), ("+", added)):
            for position, line in enumerate(block):
                if position == 0 and common > _LINE_WIDTH - 60:
                    line = "..." + line[common - 60 :]
                lines.append(f"  {sign} {shorten(repr(line) if invisible else line, _LINE_WIDTH)}")
    hidden = len(lines) - _MOST_LINES
    return [*lines[:_MOST_LINES], f"  ... and {hidden} more lines"] if hidden > 0 else lines


def _parts(protocol: str, body: JsonObject) -> dict[str, str]:
    codec = codec_named(protocol)
    if codec.kind == "opaque":
        return {f"the {name}": _pretty(value) for name, value in body.items()}
    request = codec.read_request(body)
    parts = {"the protocol": protocol, "the model": request.model}
    if system := [message.text for message in request.messages if message.role == "system"]:
        parts["the system prompt"] = "\n".join(system)
    turns = [message for message in request.messages if message.role != "system"]
    parts |= {f"message {number} ({turn.role})": _said(turn) for number, turn in enumerate(turns, 1)}
    parts |= {f"the tool {tool.name}": f"{tool.description}\n{_pretty(tool.parameters)}" for tool in request.tools}
    return parts | {f"the parameter {name}": _pretty(value) for name, value in request.params.items()}


def _said(message: Message) -> str:
    return "\n".join([message.text, *map(repr, message.tool_calls), *map(to_json, message._attachments)])


def _pretty(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, indent=1, ensure_ascii=False)


def _words(parts: dict[str, str]) -> Counter[str]:
    return Counter(word for text in parts.values() for word in text.split())
