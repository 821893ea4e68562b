"""Which tools the models under test were offered, and which they called."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from trialrun._core.jsonish import JsonObject


class ToolUse(NamedTuple):
    """`offered` counts trials and shared fixtures; `calls` and `errors` count tool calls."""

    name: str
    offered: int
    calls: int
    errors: int


def offered_tools(holder: JsonObject) -> list[JsonObject]:
    """`holder` is a trial, or an item of the record's `shared`."""
    positions = dict.fromkeys(position for call in _subject_calls(holder) for position in call["tools"])
    return [holder["tools"][position] for position in positions]


def tool_calls(holder: JsonObject) -> list[JsonObject]:
    return [tool for call in _subject_calls(holder) for tool in call["reply"].get("tool_calls", ())]


def tool_use(record: JsonObject) -> list[ToolUse]:
    """Those never called come first."""
    offered, calls, errors = Counter[str](), Counter[str](), Counter[str]()
    for holder in [*(trial for test in record["tests"] for trial in test["trials"]), *record["shared"]]:
        offered.update({tool["name"] for tool in offered_tools(holder)})
        for call in tool_calls(holder):
            calls[call["name"]] += 1
            errors[call["name"]] += "error" in call
    uses = [ToolUse(name, offered[name], calls[name], errors[name]) for name in offered | calls]
    return sorted(uses, key=lambda use: (use.calls > 0, -use.calls, use.name))


def _subject_calls(holder: JsonObject) -> list[JsonObject]:
    return [call for call in holder["calls"] if call["role"] == "subject"]
