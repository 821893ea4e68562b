"""A baseline: what a test's trials came to, in the form that is blessed and later compared."""

from __future__ import annotations

from statistics import fmean

from trialrun._cassettes.placeholders import steady
from trialrun._core.jsonish import JsonObject, to_json
from trialrun._core.usage import total_cost


def summarise(
    trials: list[JsonObject], recordings: str | None = None, *, shown_by: str = "passed"
) -> JsonObject | None:
    """None if no trial was measured.

    Tokens and cost are those of subject calls, for an average trial. The reply and the tool calls are those of the
    first trial with the outcome `shown_by`, if there is one.
    """
    measured = [trial for trial in trials if trial["score"] is not None]
    if not measured:
        return None
    passing = [trial for trial in measured if trial["outcome"] == "passed"]
    calls = [call for trial in measured for call in own_calls(trial)]
    shown = own_calls(min(measured, key=lambda trial: trial["outcome"] != shown_by))
    replies = [call["reply"] for call in shown if call["kind"] == "chat"]
    cost = total_cost(call["cost_usd"] for call in calls)
    figures = sorted({name for trial in measured for name in trial["figures"]})
    return {
        "passed": len(passing),
        "failed": len(measured) - len(passing),
        "scores": [trial["score"] for trial in measured],
        "figures": {name: fmean(t["figures"][name] for t in measured if name in t["figures"]) for name in figures},
        "verdicts": _verdicts(measured, passing or measured),
        "tool_calls": [
            {"name": call["name"], "args": steady(to_json(call["args"]))}
            for reply in replies
            for call in reply.get("tool_calls", ())
        ],
        "input_tokens": round(sum(call["usage"]["input_tokens"] for call in calls) / len(measured)),
        "output_tokens": round(sum(call["usage"]["output_tokens"] for call in calls) / len(measured)),
        "cost_usd": cost and round(cost / len(measured), 10),
        "reply": steady(replies[-1]["text"]).split("\n") if replies else [],
        "recordings": recordings,
    }


def own_calls(trial: JsonObject) -> list[JsonObject]:
    """A shared call falls to whichever test runs first, and a failed attempt is never replayed."""
    return [call for call in trial["calls"] if call["role"] == "subject" and not call["shared"] and not call["error"]]


def is_unchanged(before: JsonObject, after: JsonObject) -> bool:
    """The same recordings with the same results. An edit to the test or the code can change the results alone."""
    return before["recordings"] is not None and _results(before) == _results(after)


def _results(summary: JsonObject) -> object:
    passes = {key: verdict["passed"] for key, verdict in summary["verdicts"].items()}
    return summary["recordings"], summary["passed"], summary["scores"], passes


def _verdicts(measured: list[JsonObject], counted: list[JsonObject]) -> JsonObject:
    """PASS means in every trial that passed. A looser rule would fail a replay of the very run that was blessed."""
    seen: dict[str, list[JsonObject]] = {}
    for trial in measured:
        for verdict in trial["verdicts"]:
            if verdict["key"] is not None:
                seen.setdefault(verdict["key"], []).append(verdict)
    passed_in = [{verdict["key"] for verdict in trial["verdicts"] if verdict["passed"]} for trial in counted]
    verdicts = {}
    for key in sorted(seen):
        passes, always = sum(each["passed"] for each in seen[key]), all(key in keys for keys in passed_in)
        typical = next((each for each in seen[key] if each["passed"] == always), seen[key][0])
        verdict = "PASS" if always else "MIXED" if passes else "FAIL"
        verdicts[key] = {"verdict": verdict, "passed": passes, "reason": steady(typical["reason"])}
    return verdicts
