"""One trial as the page shows it. JSON values become text here, since a browser would round large integers."""

from __future__ import annotations

import json
import re
from collections import Counter

from trialrun._core.jsonish import JsonObject, to_json
from trialrun._report.html.tools import offered_tools, tool_calls
from trialrun._results.baselines import summarise

# pytest colours its own diffs.
_COLOURS = re.compile("\x1b\\[[0-9;]*m")
_ONE_LINE = 90


def describe_trial(trial: JsonObject, baseline: JsonObject | None) -> JsonObject:
    partial = trial["outcome"] == "passed" and trial["score"] < 1
    figures = {"score": trial["score"]} if partial else {}
    return {
        "number": trial["number"],
        "mark": ("partial" if trial["score"] else "failed") if partial else trial["outcome"],
        "figures": [f"{name} {value:.4g}" for name, value in [*figures.items(), *trial["figures"].items()]],
        "failure": trial["failure"] and _failure(trial["failure"]),
        "verdicts": [
            {key: each[key] for key in ("criterion", "passed", "reason", "votes")} for each in trial["verdicts"]
        ],
        "diffs": _diffs(baseline, now) if baseline and (now := summarise([trial])) else [],
        **describe_calls(trial),
    }


def _failure(failure: JsonObject) -> JsonObject:
    return {key: _COLOURS.sub("", failure.get(key) or "") for key in ("summary", "message", "traceback")}


def _diffs(before: JsonObject, after: JsonObject) -> list[JsonObject]:
    replies = ["\n".join(side["reply"]) for side in (before, after)]
    tools = ["\n".join(f"{call['name']} {call['args']}" for call in side["tool_calls"]) for side in (before, after)]
    pairs = {"Tool calls": tools, "Reply": replies}
    return [{"title": title, "before": old, "after": new} for title, (old, new) in pairs.items() if old != new]


def describe_calls(holder: JsonObject) -> JsonObject:
    called = Counter(call["name"] for call in tool_calls(holder))
    offered = [
        {"name": tool["name"], "description": tool["description"], "schema": _json(tool["parameters"])}
        | {"count": called[tool["name"]]}
        for tool in offered_tools(holder)
    ]
    return {"calls": [_call(call, holder["calls"]) for call in holder["calls"]], "offered": offered}


def _call(call: JsonObject, calls: list[JsonObject]) -> JsonObject:
    earlier = calls[call["continues"]["call"]]["reply"].get("tool_calls", []) if call["continues"] else []
    shown_results = {tool.get("result") for tool in earlier}
    return {
        **{
            key: call[key] for key in ("model", "role", "kind", "source", "agent", "shared", "continues", "error", "ms")
        },
        "finish": call["finish_reason"],
        "cost": call["cost_usd"],
        "tokens": [call["usage"]["input_tokens"], call["usage"]["output_tokens"]],
        "params": _json(call["params"]) if call["params"] else "",
        # A result is shown beside the tool call that asked for it, so the message that carried it back is a repeat.
        "messages": [
            _message(each, repeat=each["role"] == "tool" and each["text"] in shown_results) for each in call["messages"]
        ],
        "reply": _message(call["reply"], repeat=False),
    }


def _message(message: JsonObject, *, repeat: bool) -> JsonObject:
    tools = [
        {"name": tool["name"], "args": _json(tool["args"]), "result": tool.get("result"), "error": tool.get("error")}
        for tool in message.get("tool_calls", ())
    ]
    said = {"role": message["role"], "text": message["text"], "reasoning": message.get("reasoning")}
    return said | {"tools": tools, "repeat": repeat}


def _json(value: object) -> str:
    text = to_json(value)
    return text if len(text) <= _ONE_LINE else json.dumps(value, ensure_ascii=False, indent=2)
