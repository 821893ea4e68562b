"""The terminal's account of what changed since the baseline."""

from __future__ import annotations

from collections.abc import Callable

from trialrun._core.jsonish import JsonObject
from trialrun._core.text import dollars, plural
from trialrun._core.usage import total_cost
from trialrun._results.baselines import is_unchanged, summarise
from trialrun._results.changes import KINDS, changes_between

_TESTS = 8


def drift_lines(tests: list[JsonObject], *, verbose: bool) -> list[str]:
    compared = [
        (test["id"], test["baseline"], now)
        for test in tests
        if test["baseline"] and not test["trials_errored"] and (now := _latest(test))
    ]
    if not compared:
        return []
    changed = [
        (name, changes)
        for name, before, now in compared
        if not is_unchanged(before, now) and (changes := changes_between(before, now))
    ]
    changed.sort(key=lambda each: KINDS.index(each[1][0].kind))
    sides = [before for _, before, _ in compared], [now for *_, now in compared]
    tokens = (sum(each["input_tokens"] + each["output_tokens"] for each in side) for side in sides)
    costs = (total_cost(each["cost_usd"] for each in side) for side in sides)
    facts = [f"{len(changed):,} of {plural(len(compared), 'test')} changed"]
    facts += _moved("tokens", "{:,.0f}".format, *tokens) + _moved("cost", dollars, *costs)
    lines = [f"Since the baseline: {'; '.join(facts)}"]
    shown = changed[: None if verbose else _TESTS]
    for name, changes in shown:
        lines += [f"  {name}", *(f"    {line}" for change in changes for line in change.lines)]
    return lines + ([f"  ... and {len(changed) - len(shown):,} more, shown by -v"] if changed != shown else [])


def _latest(test: JsonObject) -> JsonObject | None:
    """A test that fails more often than it did is shown by one of its failures."""
    before = test["baseline"]
    is_worse = test["trials_failed"] * before["passed"] > before["failed"] * test["trials_passed"]
    return summarise(test["trials"], test["recordings"], shown_by="failed" if is_worse else "passed")


def _moved(what: str, show: Callable[[float], str], before: float | None, after: float | None) -> list[str]:
    if before == after:
        return []
    old, new = ("unknown" if amount is None else show(amount) for amount in (before, after))
    return [f"{what} {old} -> {new}" + (f" ({after / before - 1:+.0%})" if before and after is not None else "")]
