"""What differs between a test's baseline and its latest trials."""

from __future__ import annotations

import difflib
from collections.abc import Iterator
from statistics import fmean
from typing import NamedTuple

from trialrun._core.jsonish import JsonObject
from trialrun._core.text import shorten

# Most pressing first.
KINDS = ("worse", "missing", "better", "new", "tools", "figure", "reply")
_DIFF_LINES = 12


class Change(NamedTuple):
    kind: str
    lines: list[str]
    criterion: str | None = None


def changes_between(before: JsonObject, after: JsonObject) -> list[Change]:
    found = [*_score(before, after), *_verdicts(before, after), *_content(before, after)]
    return sorted(found, key=lambda change: KINDS.index(change.kind))


def _score(before: JsonObject, after: JsonObject) -> Iterator[Change]:
    gain = fmean(after["scores"]) - fmean(before["scores"])
    if abs(gain) > 1e-9:
        kind = "better" if gain > 0 else "worse"
        yield Change(kind, [f"{kind}: {_standing(before)} -> {_standing(after)}"])


def _standing(summary: JsonObject) -> str:
    scores = summary["scores"]
    if set(scores) - {0, 1} or sum(scores) != summary["passed"]:
        return f"score {fmean(scores):.3g}"
    return f"{summary['passed']}/{len(scores)} passed" if len(scores) > 1 else "passed" if scores[0] else "failed"


def _verdicts(before: JsonObject, after: JsonObject) -> Iterator[Change]:
    for key in before["verdicts"] | after["verdicts"]:
        old, new, criterion = before["verdicts"].get(key), after["verdicts"].get(key), repr(shorten(key, 200))
        if new is None:
            yield Change("missing", [f"missing verdict: {criterion} was {_tally(old, before)}"], key)
        elif old is None:
            yield Change("new", [f"new verdict: {criterion} is {_tally(new, after)}"], key)
        elif gain := new["passed"] * len(before["scores"]) - old["passed"] * len(after["scores"]):
            headline = (
                f"{'improved' if gain > 0 else 'worse'}: {criterion} {_tally(old, before)} -> {_tally(new, after)}"
            )
            reasons = [f"  {when}: {_one_line(each['reason'])}" for when, each in (("was", old), ("now", new))]
            yield Change("better" if gain > 0 else "worse", [headline, *reasons], key)


def _tally(verdict: JsonObject, summary: JsonObject) -> str:
    trials = len(summary["scores"])
    return str(verdict["verdict"]) if trials == 1 else f"{verdict['passed']}/{trials}"


def _content(before: JsonObject, after: JsonObject) -> Iterator[Change]:
    old, new = ([call["name"] for call in each["tool_calls"]] for each in (before, after))
    if old != new:
        yield Change(
            "tools", [f"tools: {_one_line(', '.join(old) or 'none')} -> {_one_line(', '.join(new) or 'none')}"]
        )
    elif before["tool_calls"] != after["tool_calls"]:
        old, new = ([f"{call['name']} {call['args']}" for call in each["tool_calls"]] for each in (before, after))
        yield Change("tools", ["tool arguments:", *_diff(old, new)])
    for name, value in before["figures"].items():
        if after["figures"].get(name, value) != value:
            yield Change("figure", [f"{name}: {value:.4g} -> {after['figures'][name]:.4g}"])
    if before["reply"] != after["reply"]:
        yield Change("reply", ["reply:", *_diff(before["reply"], after["reply"])])


def _diff(old: list[str], new: list[str]) -> list[str]:
    lines = []
    for kind, old_from, old_to, new_from, new_to in difflib.SequenceMatcher(None, old, new).get_opcodes():
        if kind != "equal":
            lines += [f"  - {shorten(line, 400)}" for line in old[old_from:old_to]]
            lines += [f"  + {shorten(line, 400)}" for line in new[new_from:new_to]]
    if len(lines) <= _DIFF_LINES:
        return lines
    return [*lines[: _DIFF_LINES // 2], f"  ({len(lines) - _DIFF_LINES} more lines)", *lines[-_DIFF_LINES // 2 :]]


def _one_line(text: str) -> str:
    return shorten(" ".join(text.split()), 300)
